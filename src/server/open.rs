//! From a valid config to a scheduler on its store.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Server, ServerError, Tenter};
use crate::fabric::{self, Draft, Problems, Workspace};
use crate::grpc::Handlers;
use crate::model::Models;
use crate::scheduler::{Parts, RandomIds, Scheduler, Settings, SystemClock};
use crate::store::{PostgresStore, Role, SqliteStore, Store, StoreError, make_private_folder};
use crate::telemetry::{Metrics, Tracing};
use crate::tools::McpServers;
use crate::workspace::Workspaces;

/// A valid config.
pub struct Fabric {
    pub(super) tenter: Tenter,
    pub(super) config: PathBuf,
    pub(super) draft: Draft,
}

impl Fabric {
    /// What is doubtful about the config.
    pub fn warnings(&self) -> &Problems {
        &self.draft.problems
    }

    /// Locks the data folder, creating it if need be. One that an earlier release wrote is migrated, once no process of
    /// that release uses it. Spans and metrics go to the global providers, so install yours first.
    pub async fn open(self, data: impl AsRef<Path>) -> Result<Server, ServerError> {
        self.open_as(Role::Server, data.as_ref()).await
    }

    /// As `--database` and `--advertise`: one of several replicas on PostgreSQL, which the others reach at the URL
    /// `advertise`. Only the files of workspaces are kept in `data`.
    pub async fn open_replica(
        self,
        data: impl AsRef<Path>,
        database: &str,
        advertise: &str,
    ) -> Result<Server, ServerError> {
        let data = data.as_ref();
        make_private_folder(data).map_err(|error| unusable(&folder(data), error.into()))?;
        let store = PostgresStore::open(database, advertise.to_owned(), self.draft.limits.lease_s.duration()).await;
        self.open_on(Arc::new(store.map_err(|error| unusable("the database", error))?), data)
    }

    pub(crate) async fn open_as(self, role: Role, data: &Path) -> Result<Server, ServerError> {
        // Before the folder is made, so that a mistyped flag leaves nothing behind.
        self.folders().and(self.settings(None))?;
        let store = SqliteStore::open(data, role).await.map_err(|error| unusable(&folder(data), error))?;
        self.open_on(Arc::new(store), data)
    }

    fn open_on(self, store: Arc<dyn Store>, data: &Path) -> Result<Server, ServerError> {
        let (settings, folders) = (self.settings(None)?, self.folders()?);
        let workspace_names = self.tenter.workspaces.iter().filter_map(|given| name_of(&folders, given)).collect();
        let workspaces = Workspaces::new(folders, data, &self.draft.limits, !self.tenter.unconfined);
        let parts = Parts {
            store,
            workspaces: Arc::new(workspaces.map_err(|error| ServerError(error.to_string()))?),
            workers: self.tenter.pools.clone(),
            clock: Arc::new(SystemClock),
            ids: Arc::new(RandomIds),
            tracing: Arc::new(Tracing::global()),
            metrics: Metrics::global(),
            limits: self.draft.limits.clone(),
        };
        let (registry, fixed) = (self.tenter.registry.clone(), self.fixed());
        let assemble = Arc::new(move |definition: &Arc<_>| registry.with_workers(definition).assemble(definition));
        let scheduler = Arc::new(Scheduler::new(parts, settings, self.draft.definition, assemble));
        Ok(Server {
            handlers: Handlers::new(scheduler),
            tls: Default::default(),
            tls_files: None,
            token_file: None,
            tenter: self.tenter,
            config: self.config,
            fixed,
            workspace_names,
        })
    }

    /// Sessions with MCP servers go on, unless their settings differ from `earlier`.
    pub(super) fn settings(&self, earlier: Option<&Settings>) -> Result<Settings, ServerError> {
        let Draft { definition, script, mcp, .. } = &self.draft;
        let unchanged = earlier.map(|earlier| earlier.mcp.clone()).filter(|earlier| earlier.are(mcp));
        Ok(Settings {
            models: Models::new(&definition.llm, script.as_ref(), &self.tenter.models).map_err(ServerError)?,
            mcp: unchanged.unwrap_or_else(|| Arc::new(McpServers::new(mcp.clone()))),
            policy: Arc::new(definition.policy.clone().into()),
        })
    }

    /// What only a restart can change.
    pub(super) fn fixed(&self) -> serde_json::Value {
        serde_json::json!([self.draft.limits, self.draft.workspaces])
    }

    /// A folder that the config names too keeps the config's name and settings.
    fn folders(&self) -> Result<BTreeMap<String, Workspace>, ServerError> {
        let mut folders = self.draft.workspaces.clone();
        for given in &self.tenter.workspaces {
            let path = given.canonicalize().ok().filter(|path| path.is_dir());
            let path = path.ok_or_else(|| ServerError(format!("the workspace {} is not a folder", given.display())))?;
            let name = fabric::plain_name(&path.file_name().unwrap_or_default().to_string_lossy());
            if name_of(&folders, &path).is_none()
                && folders.insert(name.clone(), Workspace { path, ..Workspace::default() }).is_some()
            {
                return Err(ServerError(format!(
                    "two workspaces would be named `{name}`; name them under `workspaces` in fabric.md"
                )));
            }
        }
        Ok(folders)
    }
}

fn name_of(folders: &BTreeMap<String, Workspace>, given: &Path) -> Option<String> {
    let path = given.canonicalize().ok()?;
    folders.iter().find(|(_, workspace)| workspace.path == path).map(|(name, _)| name.clone())
}

fn folder(data: &Path) -> String {
    format!("the data folder {}", data.display())
}

pub(super) fn unusable(what: &str, error: StoreError) -> ServerError {
    let cause = if let StoreError::Unavailable(cause) = error { cause } else { error.to_string() };
    ServerError(format!("cannot use {what}: {cause}"))
}
