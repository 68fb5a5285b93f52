//! What a command prints: kept within a bound, and passed on as it comes.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::util::blocking::lock;

/// It is given each piece, and the number of bytes that came before it.
type Listener = Box<dyn Fn(u64, &[u8]) + Send + Sync>;

/// Standard output and error together. Beyond `max` bytes, only the start and the end are kept.
pub struct Output {
    max: usize,
    kept: Mutex<Kept>,
    listener: Option<Listener>,
}

#[derive(Default)]
struct Kept {
    start: Vec<u8>,
    end: VecDeque<u8>,
    dropped: usize,
    total: u64,
}

impl Output {
    pub fn new(max: usize) -> Self {
        Self { max, kept: Mutex::default(), listener: None }
    }

    pub fn with_listener(self, listener: impl Fn(u64, &[u8]) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Box::new(listener)), ..self }
    }

    pub(super) fn add(&self, piece: &[u8]) {
        let kept = &mut *lock(&self.kept);
        if let Some(listener) = &self.listener {
            listener(kept.total, piece);
        }
        kept.total += piece.len() as u64;
        let (first, rest) = piece.split_at(piece.len().min(self.max / 2 - kept.start.len()));
        kept.start.extend_from_slice(first);
        kept.end.extend(rest);
        kept.dropped += kept.end.drain(..kept.end.len().saturating_sub(self.max / 2)).len();
    }

    /// Adds a line of Tenter's own.
    pub fn remark(&self, remark: &str) {
        self.add(format!("\n[{remark}]").as_bytes());
    }

    /// What has come since the last call.
    pub fn take(&self) -> String {
        let mut kept = lock(&self.kept);
        let total = kept.total;
        let Kept { mut start, end, dropped, .. } = std::mem::replace(&mut *kept, Kept { total, ..Kept::default() });
        if dropped > 0 {
            start.extend(format!("\n[{dropped} bytes were not kept]\n").bytes());
        }
        start.extend(end);
        String::from_utf8_lossy(&start).into_owned()
    }
}
