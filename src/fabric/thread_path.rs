//! A thread's path as a config names it.

/// A thread's path as profile names alone: `lead/writer#2` is `lead/writer`.
pub fn without_ordinals(path: &str) -> String {
    path.split('/').map(|part| part.split_once('#').map_or(part, |(name, _)| name)).collect::<Vec<_>>().join("/")
}
