//! Keeps long computations off the threads that serve streams.
//!
//! The pool is shared by every run, so work on it never waits for a lock or for another program. It is handed the locks
//! that it needs, and if it can take long it checks for a [`Cancel`].

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// About a millisecond of parsing or hashing.
const LARGE_BYTES: usize = 256 << 10;

/// Runs `work` on the blocking pool. A panic in it is raised again in the caller.
pub async fn always<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    #[cfg(test)]
    if RUNS_INLINE.get() {
        return work();
    }
    let done = on_pool(Box::new(move || Box::new(work()))).await;
    *done.downcast().expect("it is what `work` returned")
}

/// The types are erased because Tokio's task code would otherwise be compiled once for each piece of work.
async fn on_pool(work: Box<dyn FnOnce() -> Box<dyn Any + Send> + Send>) -> Box<dyn Any + Send> {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and will drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}

#[cfg(test)]
thread_local! {
    /// Set by the simulation, whose seed must decide the order of everything.
    pub static RUNS_INLINE: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// Says whether anyone still waits for a piece of blocking work.
#[derive(Clone, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn check(&self) -> std::io::Result<()> {
        if self.0.load(Relaxed) { Err(std::io::Error::other("the work was called off")) } else { Ok(()) }
    }
}

/// As [`always`], and dropping the future tells `work` to stop.
pub async fn cancellable<T: Send + 'static>(work: impl FnOnce(Cancel) -> T + Send + 'static) -> T {
    struct CancelOnDrop(Cancel);

    impl Drop for CancelOnDrop {
        fn drop(&mut self) {
            self.0.0.store(true, Relaxed);
        }
    }

    let cancel = Cancel::default();
    let _on_drop = CancelOnDrop(cancel.clone());
    always(move || work(cancel)).await
}

/// As [`always`], unless the work is on so few `bytes` that handing it over would cost more.
pub async fn if_large<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
    if bytes < LARGE_BYTES { work() } else { always(work).await }
}

/// Locks `mutex` and ignores poisoning. No lock here guards state that a panic could leave half changed, so one panic
/// need not cause others.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
