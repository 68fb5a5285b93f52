//! `${VAR}` in a setting.

use std::sync::LazyLock;

use regex::Regex;

/// `text` with each `${VAR}` or `${VAR:-default}` replaced. The error is the name of a variable that is not set.
pub(super) fn expand_variables(text: &str) -> Result<String, String> {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{(\w+)(?::-([^}]*))?\}").expect("a valid pattern"));
    let mut unset = None;
    let expanded =
        VARIABLE.replace_all(text, |found: &regex::Captures| match (std::env::var(&found[1]), found.get(2)) {
            (Ok(value), default) if !value.is_empty() || default.is_none() => value,
            (_, Some(default)) => default.as_str().to_owned(),
            _ => {
                unset = Some(found[1].to_owned());
                String::new()
            }
        });
    unset.map_or_else(|| Ok(expanded.into_owned()), Err)
}
