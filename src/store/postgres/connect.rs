//! Pools of connections to the database.

use std::sync::Arc;
use std::time::Duration;

use deadpool::managed::{Manager, Metrics, Object, Pool, PoolError, RecycleError, RecycleResult};
use deadpool_postgres::ClientWrapper;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::address::{Address, explain};
use crate::store::StoreError;

/// How long to wait for a pool's connection, beyond the time that making one may take.
const POOL_WAIT: Duration = Duration::from_secs(5);
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(60);
/// A prepared statement keeps the plan that it got while the tables were small, which would scan every run at each
/// commit. So sequential scans are off. That inflates the cost of the scans that remain, which would switch the JIT on.
const PLANNER_SETTINGS: &str = "SET enable_seqscan = off; SET jit = off";

pub struct Connections(Pool<Connector>);

struct Connector(Arc<Address>);

impl Manager for Connector {
    type Type = ClientWrapper;
    type Error = String;

    async fn create(&self) -> Result<ClientWrapper, String> {
        let (client, traffic) = self.0.connect().await?;
        let client = ClientWrapper::new(client, traffic);
        client.batch_execute(PLANNER_SETTINGS).await.map_err(|error| explain(&error))?;
        Ok(client)
    }

    async fn recycle(&self, client: &mut ClientWrapper, _: &Metrics) -> RecycleResult<String> {
        if client.is_closed() { Err(RecycleError::message("it is closed")) } else { Ok(()) }
    }
}

impl Connections {
    pub fn new(address: &Arc<Address>, max: usize) -> Result<Self, String> {
        Pool::builder(Connector(address.clone())).max_size(max).build().map(Self).map_err(|error| error.to_string())
    }

    /// One statement, as a transaction of its own.
    pub async fn query(&self, sql: &str, given: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>, StoreError> {
        self.run(sql, Some(given)).await
    }

    /// Like `query`, for SQL whose text differs each time, and so is not worth keeping prepared.
    pub async fn execute_once(&self, sql: &str) -> Result<(), StoreError> {
        self.run(sql, None).await.map(drop)
    }

    /// Takes a connection out of the pool. Dropping it closes it, which rolls back any open transaction.
    pub async fn take(&self) -> Result<ClientWrapper, StoreError> {
        self.borrow().await.map(Object::take)
    }

    async fn borrow(&self) -> Result<Object<Connector>, StoreError> {
        let wait = POOL_WAIT + self.0.manager().0.connect_time().unwrap_or(STATEMENT_TIMEOUT);
        tokio::time::timeout(wait, self.0.get()).await.map_err(|_| silent())?.map_err(|error| match error {
            PoolError::Backend(why) => StoreError::Unavailable(why),
            other => StoreError::Unavailable(other.to_string()),
        })
    }

    /// With no `given`, the statement is not prepared.
    async fn run(&self, sql: &str, given: Option<&[&(dyn ToSql + Sync)]>) -> Result<Vec<Row>, StoreError> {
        let mut client = InUse(Some(self.borrow().await?));
        let connection = client.0.as_ref().ok_or_else(silent)?;
        let rows = async {
            match given {
                Some(given) => connection.query(&connection.prepare_cached(sql).await?, given).await,
                None => connection.batch_execute(sql).await.map(|()| Vec::new()),
            }
        };
        let rows = tokio::time::timeout(STATEMENT_TIMEOUT, rows).await.map_err(|_| silent())?;
        let rows = rows.map_err(|error| StoreError::Unavailable(explain(&error)))?;
        // The statement succeeded, so the connection goes back to the pool.
        client.0.take();
        Ok(rows)
    }
}

/// Closes a pooled connection on drop, unless it was taken back out. One whose statement failed or was abandoned may be
/// hung, or lead to a former primary, so it must not be reused.
struct InUse(Option<Object<Connector>>);

impl Drop for InUse {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

fn silent() -> StoreError {
    StoreError::Unavailable("the database did not answer".into())
}
