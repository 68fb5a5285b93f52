//! Shares work on many files among a few threads.

use super::error::Result;

const LEAST_SHARE: usize = 500;
const MAX_THREADS: usize = 4;

/// Calls `work` with consecutive parts of `items`, and joins the results in order.
pub fn in_shares<T: Sync, R: Send>(items: &[T], work: impl Fn(&[T]) -> Result<Vec<R>> + Sync) -> Result<Vec<R>> {
    if items.len() <= LEAST_SHARE {
        return work(items);
    }
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(threads).max(LEAST_SHARE));
        let workers: Vec<_> = shares.map(|share| scope.spawn(|| work(share))).collect();
        let mut all = Vec::new();
        for worker in workers {
            all.extend(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(all)
    })
}
