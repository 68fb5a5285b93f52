//! Time and randomness. They are handed in, so that the simulation can replace them.

use std::time::{Duration, SystemTime};

use futures::future::BoxFuture;

use crate::run::RunId;

pub trait Clock: Send + Sync {
    fn now(&self) -> SystemTime;
    fn sleep(&self, span: Duration) -> BoxFuture<'static, ()>;

    fn since(&self, earlier: SystemTime) -> Duration {
        self.now().duration_since(earlier).unwrap_or_default()
    }
}

impl dyn Clock {
    /// `None` if `span` passes first.
    pub async fn within<T>(&self, span: Duration, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done),
            () = self.sleep(span) => None,
        }
    }
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> SystemTime {
        SystemTime::now()
    }

    fn sleep(&self, span: Duration) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(span))
    }
}

/// The source of all randomness.
pub trait Ids: Send + Sync {
    /// The id must contain no `.`, since that separates the run from the number in a thread's id.
    fn run_id(&self) -> RunId;
    fn seed(&self) -> u64;
}

pub struct RandomIds;

impl Ids for RandomIds {
    fn run_id(&self) -> RunId {
        RunId::new(uuid::Uuid::now_v7().simple().encode_lower(&mut uuid::Uuid::encode_buffer()))
    }

    fn seed(&self) -> u64 {
        fastrand::u64(..)
    }
}
