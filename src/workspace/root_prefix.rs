//! How a thread's paths name its workspace roots.

use std::path::Path;

/// What the paths in `root` begin with. A thread with one root works inside it, and one with several works above them.
pub fn root_prefix<'a, T>(root: &'a str, all_roots: &[T]) -> &'a Path {
    Path::new(if all_roots.len() == 1 { "" } else { root })
}
