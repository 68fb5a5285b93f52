//! The patterns in which policies list names.

/// Whether `name` matches `pattern`. `*` matches any run of characters, and nothing else is special.
pub fn fits(pattern: &str, name: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(rest) = parts.next().and_then(|first| name.strip_prefix(first)) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)).is_some_and(|rest| rest.ends_with(last))
}

/// Whether `name` matches one of `patterns` and none that starts with `!`. A list of only `!` patterns allows
/// everything else, and an empty list allows nothing.
pub fn lets_in(patterns: &[String], name: &str) -> bool {
    lets_in_either(patterns, name, "")
}

/// As `lets_in`, for a tool with two names: a pattern applies if it matches either. An empty `other` is ignored.
pub fn lets_in_either(patterns: &[String], name: &str, other: &str) -> bool {
    let names_it = |pattern: &str| fits(pattern, name) || (!other.is_empty() && fits(pattern, other));
    let allowing = || patterns.iter().filter(|pattern| !pattern.starts_with('!'));
    let only_refuses = !patterns.is_empty() && allowing().next().is_none();
    let is_allowed = only_refuses || allowing().any(|pattern| names_it(pattern));
    is_allowed && !patterns.iter().filter_map(|pattern| pattern.strip_prefix('!')).any(names_it)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_let_names_in_and_take_them_out() {
        let lets =
            |patterns: &str, name| lets_in(&patterns.split_whitespace().map(str::to_owned).collect::<Vec<_>>(), name);
        assert!(lets("read_*", "read_file") && lets("*", "x") && lets("a*b*c", "a-b-c") && lets("!shell", "grep"));
        assert!(!lets("read", "read_file") && !lets("", "x") && !lets("ab*b", "ab") && !lets("* !sh*", "shell"));
    }
}
