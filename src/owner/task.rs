//! The task that runs one thread's behaviour. Dropping a `Task` aborts it.

use std::sync::Arc;

use tokio::task::AbortHandle;

use crate::runtime::Signals;
use crate::telemetry::Counted;

pub struct Task {
    pub abort: AbortHandle,
    pub signals: Arc<Signals>,
    pub _counted: Counted,
}

impl Drop for Task {
    fn drop(&mut self) {
        self.abort.abort();
    }
}
