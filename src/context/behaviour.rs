//! All that the runtime knows of a kind of agent: a function to call.

use async_trait::async_trait;

use super::Context;
use super::conclusion::Conclusion;
use crate::failure::Failure;

/// The work of one kind of agent.
///
/// After a restart `run` is called again from the top, and each step of [`Context`] that is in the log returns at
/// once. So it needs no recovery code, and anything that could differ between two calls must go through a step.
#[async_trait]
pub trait Behaviour: Send + Sync + 'static {
    /// Does one thread's work. An error lets the profile's fallback take over. A cancel drops the future.
    async fn run(&self, cx: &Context) -> Result<Conclusion, Failure>;

    /// The version of this behaviour's steps. Change it when their keys or order change. Threads begun on another
    /// version end with `cannot_resume`, unless [`can_resume`](Self::can_resume) accepts that version.
    fn version(&self) -> String {
        "1".to_owned()
    }

    /// Whether this behaviour can resume a thread that began on `version`. If its steps then differ from those in the
    /// log, the run is parked.
    fn can_resume(&self, version: &str) -> bool {
        version == self.version()
    }

    /// Whether callers may add children with `parent_thread_id`.
    fn adopts_children(&self) -> bool {
        false
    }

    /// Whether, with no tools to list, it touches nothing outside the log before its first step is on disk. Its thread
    /// then starts at once, and that step shares a commit with `started`. Only Tenter's own behaviours can promise this.
    #[doc(hidden)]
    fn may_start_early(&self) -> bool {
        false
    }
}
