//! The attached workers, in pools. This module only routes messages; its caller decides what a lost call means.

mod announcement;
mod member;
mod pool;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

pub use self::announcement::NotAdmitted;
pub use self::member::FromWorker;
use self::pool::WorkerConnection;
pub use self::pool::{Pool, WorkerCall};
use crate::fabric::{Trust, WorkerPool};
use crate::proto::Announcement;
use crate::util::blocking::lock;
use crate::util::text::suggest;

#[derive(Default)]
pub struct Pools {
    /// `None` until the config has been read, which is after the server's own workers have attached.
    declared: Mutex<Option<BTreeMap<String, WorkerPool>>>,
    pools: Mutex<BTreeMap<String, Arc<Pool>>>,
}

impl Pools {
    pub fn declare(&self, declared: BTreeMap<String, WorkerPool>) {
        *lock(&self.declared) = Some(declared);
    }

    pub fn trust_in(&self, pool: &str) -> Trust {
        lock(&self.declared).as_ref().and_then(|all| Some(all.get(pool)?.trust.clone())).unwrap_or_default()
    }

    pub fn named(&self, pool: &str) -> Arc<Pool> {
        lock(&self.pools).entry(pool.to_owned()).or_default().clone()
    }

    pub fn admit(&self, offer: Announcement) -> Result<WorkerConnection, NotAdmitted> {
        let offer = announcement::checked(offer)?;
        let name = offer.pool.clone();
        if let Some(declared) = lock(&self.declared).as_ref() {
            let hint = || suggest(&name, declared.keys());
            let unknown =
                || NotAdmitted::Unknown(format!("fabric.md has no pool `{name}` under `workers`; {}", hint()));
            if let Some((_, lacking)) = declared.get(&name).ok_or_else(unknown)?.lacking_in(&offer) {
                return Err(NotAdmitted::Mismatch(format!("the config expects more of the pool `{name}`: {lacking}")));
            }
        }
        let pool = self.named(&name);
        let mut members = lock(&pool.members);
        let serving = || members.iter().filter(|member| !member.is_draining());
        if let Some(difference) = serving().find_map(|member| announcement::difference(&member.offer, &offer)) {
            let message = format!("two workers of the pool `{name}` differ in {difference}; the later one is kept out");
            serving().for_each(|member| member.tell("WORKER_MISMATCH", &message));
            return Err(NotAdmitted::Mismatch(message));
        }
        let connection = WorkerConnection::new(pool.clone(), offer);
        members.push(connection.member.clone());
        pool.changed.notify_waiters();
        Ok(connection)
    }
}
