//! Shortening text, showing what a screen would hide, and guessing what a misspelt name meant.

use std::fmt::Write;
use std::sync::LazyLock;

use regex::{Captures, Regex};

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

/// What to try instead of `wrong`: the closest of `known`, or else a list of them.
pub fn suggest<S: AsRef<str>>(wrong: &str, known: impl IntoIterator<Item = S>) -> String {
    const MAX_LISTED: usize = 20;
    let known: Vec<S> = known.into_iter().collect();
    let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
    let same_letters = known.iter().copied().find(|name| name.eq_ignore_ascii_case(wrong));
    // Matching is quadratic, and no name is this long.
    let close = same_letters
        .map_or_else(|| difflib::get_close_matches(first_chars(wrong, 80), known.clone(), 3, 0.6), |name| vec![name]);
    let quoted = |names: &[&str]| names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>();
    match (close.is_empty(), known.len()) {
        (false, _) => format!("did you mean {}?", quoted(&close).join(" or ")),
        (true, 0) => "there are none to choose from".to_owned(),
        (true, ..=MAX_LISTED) => format!("choose from {}", quoted(&known).join(", ")),
        (true, _) => format!("choose from {}, …", quoted(&known[..MAX_LISTED]).join(", ")),
    }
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
