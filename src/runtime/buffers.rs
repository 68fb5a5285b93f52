//! Counts the memory that callers make the server hold: half of `limits.buffer_bytes` is for requests in flight, and
//! half for what streams have not sent yet. The halves are separate, so that slow readers never cause a request to be
//! refused.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

pub struct Buffers {
    pub requests: Arc<BufferPool>,
    pub streams: Arc<BufferPool>,
}

pub struct BufferPool {
    limit: usize,
    in_use: AtomicUsize,
    refusals: AtomicU64,
}

/// Bytes that count against a pool until this is dropped.
pub struct Held {
    pool: Arc<BufferPool>,
    bytes: usize,
}

impl Buffers {
    pub fn new(limit: usize) -> Self {
        let half =
            || Arc::new(BufferPool { limit: limit / 2, in_use: AtomicUsize::new(0), refusals: AtomicU64::new(0) });
        Self { requests: half(), streams: half() }
    }
}

impl BufferPool {
    /// An empty reservation, which the `set` methods of `Held` can grow.
    pub fn hold(self: &Arc<Self>) -> Held {
        Held { pool: self.clone(), bytes: 0 }
    }

    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.in_use.load(Relaxed).saturating_add(bytes) <= self.limit
    }
}

impl Held {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// How many times any holder in this pool has been refused for lack of room.
    pub fn refusals(&self) -> u64 {
        self.pool.refusals.load(Relaxed)
    }

    /// Resizes the reservation to `bytes`, even if that exceeds the pool's limit.
    pub fn set(&mut self, bytes: usize) {
        if bytes > self.bytes {
            self.pool.in_use.fetch_add(bytes - self.bytes, Relaxed);
        } else if bytes < self.bytes {
            self.pool.in_use.fetch_sub(self.bytes - bytes, Relaxed);
        }
        self.bytes = bytes;
    }

    /// Resizes the reservation, or returns false if there is no room. A pool's only holder always has room, so any size
    /// that the other limits allow can be served.
    pub fn try_set(&mut self, bytes: usize) -> bool {
        self.set_if(bytes, |others, limit| others == 0 || others.saturating_add(bytes) <= limit)
    }

    /// As `try_set`, for data that can be read from the store again. It grows only if the pool stays within a quarter
    /// of its limit, even for the only holder.
    pub fn try_set_spare(&mut self, bytes: usize) -> bool {
        self.set_if(bytes, |others, limit| others.saturating_add(bytes) <= limit / 4)
    }

    fn set_if(&mut self, bytes: usize, fits: impl Fn(usize, usize) -> bool) -> bool {
        if bytes <= self.bytes {
            self.set(bytes);
            return true;
        }
        let grown = |in_use: usize| fits(in_use - self.bytes, self.pool.limit).then(|| in_use - self.bytes + bytes);
        let has_room = self.pool.in_use.fetch_update(Relaxed, Relaxed, grown).is_ok();
        if has_room {
            self.bytes = bytes;
        } else {
            self.pool.refusals.fetch_add(1, Relaxed);
        }
        has_room
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.set(0);
    }
}
