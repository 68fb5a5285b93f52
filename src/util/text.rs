//! Shortening text, showing what a screen would hide, and guessing what a misspelt name meant.

use std::fmt::Write;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use sha2::{Digest, Sha256};

/// More spaces in a row than this are padding, which can make the rest of a line look like its end.
const LONGEST_PLAIN_GAP: usize = 15;

/// At most `max` characters, cut at a space where there is one and marked with an ellipsis.
pub fn clip(text: &str, max: usize) -> String {
    if text.chars().nth(max).is_none() {
        return text.to_owned();
    }
    let kept = first_chars(text, max.saturating_sub(1));
    let kept = kept.rsplit_once(' ').map_or(kept, |(head, _)| if head.is_empty() { kept } else { head });
    format!("{kept}…")
}

/// At most `max` characters, cut anywhere and marked with an ellipsis.
pub fn cut(text: &str, max: usize) -> String {
    match text.chars().nth(max) {
        Some(_) => format!("{}…", first_chars(text, max.saturating_sub(1))),
        None => text.to_owned(),
    }
}

pub fn first_chars(text: &str, count: usize) -> &str {
    text.char_indices().nth(count).map_or(text, |(end, _)| &text[..end])
}

pub fn first_bytes(text: &str, count: usize) -> &str {
    &text[..text.floor_char_boundary(count)]
}

pub fn last_bytes(text: &str, count: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(count))..]
}

pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Writes invisible characters, control characters and unusual spaces as `\u` escapes. The JSON keeps its meaning.
pub fn escape_hidden(json: &str) -> String {
    static HIDDEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}\u{2800}--\x20]").expect("a valid pattern")
    });
    if json.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return json.to_owned();
    }
    let escape = |found: &Captures| {
        found[0].encode_utf16().fold(String::new(), |mut escaped, unit| {
            let _ = write!(escaped, "\\u{unit:04x}");
            escaped
        })
    };
    HIDDEN.replace_all(json, escape).into_owned()
}

/// Makes padding visible by escaping every 16th space in a row. `json` must have no spaces outside its strings.
pub fn escape_padding(json: &str) -> String {
    let gap = " ".repeat(LONGEST_PLAIN_GAP);
    json.replace(&format!("{gap} "), &format!("{gap}\\u0020"))
}

/// For a person to read: padding is replaced by its length.
pub fn count_padding(text: &str) -> String {
    let padding = " ".repeat(LONGEST_PLAIN_GAP + 1);
    let mut counted = String::new();
    let mut rest = text;
    while let Some(start) = rest.find(&padding) {
        let after = rest[start..].trim_start_matches(' ');
        let _ = write!(counted, "{}[{} spaces]", &rest[..start], rest.len() - start - after.len());
        rest = after;
    }
    counted + rest
}

pub fn first_paragraph(text: &str, max: usize) -> String {
    let lines = text.lines().skip_while(|line| line.trim().is_empty()).take_while(|line| !line.trim().is_empty());
    clip(&one_line(&lines.collect::<Vec<_>>().join(" ")), max)
}

/// "1 step", "2 steps".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Those of `known` that `wrong` may be a slip for, the closest first.
pub fn close_matches<'a>(wrong: &str, known: &[&'a str]) -> Vec<&'a str> {
    match known.iter().find(|name| name.eq_ignore_ascii_case(wrong)) {
        Some(same_letters) => vec![same_letters],
        // Matching is quadratic, and no name is this long.
        None => difflib::get_close_matches(first_chars(wrong, 80), known.to_vec(), 3, 0.6),
    }
}

/// `None` if nothing in `known` is close to `wrong`.
pub fn did_you_mean<S: AsRef<str>>(wrong: &str, known: impl IntoIterator<Item = S>) -> Option<String> {
    let known: Vec<S> = known.into_iter().collect();
    let close = close_matches(wrong, &Vec::from_iter(known.iter().map(AsRef::as_ref)));
    (!close.is_empty()).then(|| format!("did you mean {}?", in_backticks(&close, " or ")))
}

/// What to try instead of `wrong`: the closest of `known`, or else a list of them.
pub fn suggest<S: AsRef<str>>(wrong: &str, known: impl IntoIterator<Item = S>) -> String {
    const MAX_LISTED: usize = 20;
    let known: Vec<S> = known.into_iter().collect();
    did_you_mean(wrong, &known).unwrap_or_else(|| match known.len() {
        0 => "there are none to choose from".to_owned(),
        1..=MAX_LISTED => format!("choose from {}", in_backticks(&known, ", ")),
        _ => format!("choose from {}, …", in_backticks(&known[..MAX_LISTED], ", ")),
    })
}

fn in_backticks(names: &[impl AsRef<str>], separator: &str) -> String {
    Vec::from_iter(names.iter().map(|name| format!("`{}`", name.as_ref()))).join(separator)
}

/// Turns the line ends of Windows and of old Macs into `\n`.
pub fn with_plain_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// A short name that is the same for the same bytes, in every release.
pub fn short_hash(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..8])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_counts_characters_and_cuts_between_words() {
        assert_eq!(clip("größer als", 10), "größer als");
        assert_eq!(clip("größer als das", 12), "größer als…");
        assert_eq!(clip("日本語のテキスト", 4), "日本語…");
    }

    #[test]
    fn escapes_change_what_is_seen_and_not_what_is_meant() {
        let meant = serde_json::json!(format!("é\u{9b}\u{202e}\u{200b}\u{a0}\u{e0041}\\{}x", " ".repeat(16)));
        let shown = escape_padding(&escape_hidden(&meant.to_string()));
        assert_eq!(shown, format!(r#""é\u009b\u202e\u200b\u00a0\udb40\udc41\\{}\u0020x""#, " ".repeat(15)));
        assert_eq!(serde_json::from_str::<serde_json::Value>(&shown).unwrap(), meant);
        assert_eq!(count_padding(&format!("a  b{}c", " ".repeat(40))), "a  b[40 spaces]c");
    }

    #[test]
    fn a_misspelling_gets_the_close_name_and_anything_else_the_list() {
        assert_eq!(suggest("wirter", ["writer", "lead"]), "did you mean `writer`?");
        assert_eq!(suggest("LLM", ["llm", "planner"]), "did you mean `llm`?");
        assert_eq!(suggest("zzz", ["writer", "lead"]), "choose from `writer`, `lead`");
    }
}
