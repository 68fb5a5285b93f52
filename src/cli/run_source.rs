//! Finding a run: at a server, or in a data folder that this process opens itself.

use std::path::Path;

use super::args::{LOCAL_SERVER, RunSource, was_typed};
use super::client::{self, Client};
use super::exit::bad_usage;
use crate::run::ThreadId;
use crate::server::{Fabric, SavedSettings, Server, Tenter};
use crate::store::{FORMAT, Role, format_in};

impl RunSource {
    /// Whether the command line itself names a data folder. The variable does not count, since a server's shell has it too.
    pub fn names_folder(&self) -> anyhow::Result<bool> {
        if was_typed("data") && was_typed("server") {
            return Err(bad_usage("give --data or --server, and not both"));
        }
        Ok(was_typed("data"))
    }

    /// The settings that `tenter run` left with the run, unless a server is named.
    pub fn saved_settings(&self, thread_id: &str) -> anyhow::Result<Option<SavedSettings>> {
        let names_server = was_typed("server") || (self.remote.server != LOCAL_SERVER && !was_typed("data"));
        let thread = ThreadId::parse(thread_id).filter(|_| !names_server);
        Ok(thread.map(|thread| SavedSettings::load(&self.data, thread.run.as_str())).transpose()?.flatten())
    }

    /// A client that can merge the run's change, which takes the settings of its workspaces.
    pub async fn connect_to_merge(&self, tenter: Tenter, thread_id: &str) -> anyhow::Result<Client> {
        match (self.names_folder()?, self.saved_settings(thread_id)?) {
            (_, Some(saved)) => Ok(client::embedded(&open_existing(saved.into_fabric(tenter)?, &self.data).await?)),
            (true, None) => Err(bad_usage(format!(
                "{} has no such run of `tenter run` or `tenter chat`; for a server's run, leave --data out and ask that server",
                self.data.display()
            ))),
            (false, None) => client::connect(&self.remote).await,
        }
    }

    /// A client that can read runs. `thread_id` is one that will be read, or empty.
    pub async fn connect_to_read(&self, tenter: Tenter, thread_id: &str) -> anyhow::Result<Client> {
        let fabric = match (self.names_folder()?, self.saved_settings(thread_id)?) {
            (_, Some(saved)) => saved.into_fabric(tenter)?,
            (true, None) => tenter.load_if_any(None)?,
            (false, None) => return self.connect_or_point_to_folder("--data").await,
        };
        Ok(client::embedded(&open_existing(fabric, &self.data).await?))
    }

    /// Connects to the server. If there is none but there is a data folder, the error says that `flags` would open it.
    pub async fn connect_or_point_to_folder(&self, flags: &str) -> anyhow::Result<Client> {
        client::connect(&self.remote).await.map_err(|error| match format_in(&self.data) {
            Ok(Some(_)) if self.remote.server == LOCAL_SERVER => {
                anyhow::anyhow!(
                    "{error:#}\nTo use the data folder with no server, pass {flags} {}",
                    self.data.display()
                )
            }
            _ => error,
        })
    }
}

/// Opens a data folder that holds runs already. It is neither made nor migrated, since that cannot be undone.
pub async fn open_existing(fabric: Fabric, data: &Path) -> anyhow::Result<Server> {
    let folder = data.display();
    match format_in(data).map_err(|error| bad_usage(format!("cannot read the data folder {folder}: {error}")))? {
        None => Err(bad_usage(format!("there is no data folder {folder}; name it with --data"))),
        Some(format) if format < FORMAT => Err(bad_usage(format!(
            "the data folder {folder} is in store format {format}; `tenter serve` or `tenter run` migrates it"
        ))),
        Some(_) => fabric.open_as(Role::Guest, data).await.map_err(bad_usage),
    }
}
