//! JSON as text. A parsed tree takes up to 50 times the memory, so a large value is parsed only when code needs it.

use serde::de::IgnoredAny;
use serde_json::Value as Json;

use super::error::bad_input;
use crate::failure::Failure;

const MAX_NESTING: usize = 64;
/// Up to this size, the memory of a parsed tree does not matter.
const SMALL_BYTES: usize = 256 << 10;
/// A parsed tree takes about 100 bytes a value. One value is allowed per this many bytes of `limits.value_bytes`.
const LIMIT_BYTES_PER_VALUE: usize = 16;
const ALWAYS_PARSED_VALUES: usize = 4 << 20;

/// Splits valid JSON into pieces: each is either one whole string literal or the text between two of them.
pub(super) fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut is_escaped = false;
        let closes = |byte: u8| {
            let closes = byte == b'"' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            closes
        };
        let end = match text.as_bytes().first()? {
            b'"' => text.bytes().skip(1).position(closes).map(|last| last + 2),
            _ => text.find('"'),
        };
        let piece;
        (piece, text) = text.split_at(end.unwrap_or(text.len()));
        Some(piece)
    })
}

/// The bytes of `text` that are outside string literals.
fn structure(text: &str) -> impl Iterator<Item = u8> {
    pieces(text).filter(|piece| !piece.starts_with('"')).flat_map(str::bytes)
}

fn not_json(error: serde_json::Error) -> Failure {
    bad_input(format!("it is not JSON: {error}"))
}

fn check_nesting(text: &str) -> Result<(), Failure> {
    let mut depth = 0_usize;
    for byte in structure(text) {
        match byte {
            b'[' | b'{' if depth == MAX_NESTING => {
                return Err(bad_input(format!("it is nested more than {MAX_NESTING} levels deep")));
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

pub fn parse_json(text: &str) -> Result<Json, Failure> {
    let json = serde_json::from_str(text).map_err(not_json)?;
    check_nesting(text).map(|()| json)
}

/// Fails where [`parse_json`] would, but builds no tree for a large text.
pub fn check_json(text: &str) -> Result<(), Failure> {
    if text.len() <= SMALL_BYTES {
        return parse_json(text).map(drop);
    }
    serde_json::from_str::<IgnoredAny>(text).map_err(not_json)?;
    // `IgnoredAny` does not reject half a surrogate pair, so parse each string that has a `\u` escape.
    for string in pieces(text).filter(|piece| piece.contains("\\u")) {
        serde_json::from_str::<String>(string).map_err(not_json)?;
    }
    check_nesting(text)
}

/// About how many keys and values a parsed tree would have.
pub fn count_json_values(text: &str) -> usize {
    structure(text).filter(|byte| b",:[".contains(byte)).count()
}

/// Parses a value that was checked when it came in. `MAX_NESTING` is not enforced again, since each supervisor nests
/// its children's outputs deeper.
pub(super) fn parse_stored(text: &str, value_bytes: usize) -> Result<Json, Failure> {
    let max = ALWAYS_PARSED_VALUES.max(value_bytes / LIMIT_BYTES_PER_VALUE);
    if text.len() > max && count_json_values(text) > max {
        let why =
            format!("the JSON has more than {max} keys and values, too many to parse; pass it as a table or as text");
        return Err(bad_input(format!("{why}, or raise limits.value_bytes")));
    }
    serde_json::from_str(text).map_err(bad_input)
}

/// Whether `text` is a list or an object that is large enough to be worth keeping unparsed.
pub(super) fn is_large(text: &str) -> bool {
    text.len() > SMALL_BYTES && text.trim_start().starts_with(['[', '{'])
}

/// The text that parsing and serialising would give, without building a tree. Unlike that, it keeps duplicate keys.
pub(super) fn compact(text: &str) -> String {
    let mut written = String::with_capacity(text.len());
    for piece in pieces(text) {
        if !piece.starts_with('"') {
            written.extend(piece.split_ascii_whitespace());
        } else if piece.contains('\\')
            && let Ok(string) = serde_json::from_str::<Json>(piece)
        {
            written.push_str(&string.to_string());
        } else {
            written.push_str(piece);
        }
    }
    written
}

/// The part of `root` that the `$ref` of `schema` points to, if it has one that points there.
pub fn referred_schema<'a>(schema: &Json, root: &'a Json) -> Option<&'a Json> {
    root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_json_is_judged_and_written_as_its_tree_would_be() {
        let item = r#" { "a\"\\" : [1.50, -2, true, null], "é\u00e9\/ [" : " x\n" } "#;
        let large = |last: &str| format!("[{}\n{last}]", format!("{item},").repeat(10_000));
        assert!(is_large(&large("0")));
        assert_eq!(compact(&large("0")), parse_json(&large("0")).unwrap().to_string());
        let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
        for last in ["0", "", "01", r#""\ud800""#, r#""\ud83d\ude00""#, &nested(63), &nested(64)] {
            assert_eq!(check_json(&large(last)).is_ok(), parse_json(&large(last)).is_ok(), "{last}");
        }
    }
}
