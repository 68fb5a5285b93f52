//! A short list of what was passed over.

use std::path::Path;

use crate::util::text::clip;

const MAX_LEFT_OUT_NAMED: usize = 5;

/// The first few paths that were passed over, each with the reason, and how many there were.
#[derive(Clone, Default)]
pub struct LeftOut {
    named: Vec<String>,
    count: usize,
}

impl LeftOut {
    pub fn add(&mut self, path: &Path, why: impl std::fmt::Display) {
        self.count += 1;
        if self.named.len() < MAX_LEFT_OUT_NAMED {
            self.named.push(format!("`{}` {why}", clip(&path.to_string_lossy(), 100)));
        }
    }

    /// The paths and reasons as one line of text, or `None` if nothing was left out.
    pub fn list(&self) -> Option<String> {
        let more = self.count - self.named.len();
        let rest = if more > 0 { format!("; and {more} more") } else { String::new() };
        (self.count > 0).then(|| self.named.join("; ") + &rest)
    }
}
