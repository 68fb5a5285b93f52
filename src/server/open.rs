//! Opens the store for a valid config, and builds the scheduler and server on it.

use std::path::Path;
use std::sync::Arc;

use super::error::{ServerError, unusable};
use super::loaded::Fabric;
use super::serve::Server;
use crate::grpc::Handlers;
use crate::runtime::{Parts, RandomIds, SystemClock};
use crate::scheduler::Scheduler;
use crate::store::{PostgresStore, Role, SqliteStore, Store, make_private_folder};
use crate::telemetry::{Metrics, Tracing};
use crate::workspace::Workspaces;

impl Fabric {
    /// Locks the data folder, creating it if need be. A folder from an earlier release is migrated, once no process of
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
        let store = PostgresStore::open(database, advertise.to_owned(), self.parsed.limits.lease_s.duration()).await;
        self.open_on(Arc::new(store.map_err(|error| unusable("the database", error))?), data)
    }

    pub(crate) async fn open_as(self, role: Role, data: &Path) -> Result<Server, ServerError> {
        // Validate before the data folder is made, so that a mistyped flag leaves nothing behind.
        self.folders().and(self.settings(None))?;
        let store = SqliteStore::open(data, role).await.map_err(|error| unusable(&folder(data), error))?;
        self.open_on(Arc::new(store), data)
    }

    fn open_on(self, store: Arc<dyn Store>, data: &Path) -> Result<Server, ServerError> {
        let settings = self.settings(None)?;
        let folders = self.folders()?;
        let workspaces = Workspaces::new(folders, data, &self.parsed.limits, !self.tenter.unconfined);
        let parts = Parts {
            store,
            workspaces: Arc::new(workspaces.map_err(|error| ServerError(error.to_string()))?),
            workers: self.tenter.pools.clone(),
            clock: Arc::new(SystemClock),
            ids: Arc::new(RandomIds),
            tracing: Arc::new(Tracing::global()),
            metrics: Arc::new(Metrics::global()),
            limits: self.parsed.limits.clone(),
        };
        let registry = self.tenter.registry.clone();
        let fixed = self.fixed();
        let build_behaviours =
            Arc::new(move |definition: &Arc<_>| registry.with_workers(definition).into_builder(definition));
        let scheduler = Arc::new(Scheduler::new(parts, settings, self.parsed.definition, build_behaviours));
        Ok(Server {
            handlers: Handlers::new(scheduler),
            http: Default::default(),
            tls: Default::default(),
            tls_files: None,
            token_file: None,
            tenter: self.tenter,
            config: self.config,
            fixed,
        })
    }
}

fn folder(data: &Path) -> String {
    format!("the data folder {}", data.display())
}
