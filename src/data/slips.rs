//! Reading JSON that a model or a server got slightly wrong, where what was meant is plain.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value as Json;

use super::json::{parse_json, pieces, referred_schema};

const REPLACEMENT: &str = r"\ufffd";
/// How many schemas deep [`unquote_nested`] looks for a type, through references and alternatives.
const MAX_SCHEMA_HOPS: usize = 3;

/// Mends the halves of surrogate pairs in a series of JSON documents. JavaScript and Python write such a half when they
/// cut a text inside an emoji.
#[derive(Default)]
pub struct Surrogates {
    /// The first half of a pair that ended a string, as an escape. The second may begin a string of the next document.
    held: Option<String>,
}

impl Surrogates {
    /// For a stream's chunks: a pair that is split between two of them is joined in the second.
    pub fn join<'a>(&mut self, json: &'a str) -> Cow<'a, str> {
        self.mend(json, true)
    }

    fn mend<'a>(&mut self, json: &'a str, may_hold: bool) -> Cow<'a, str> {
        // Other escapes are matched too, so that the second backslash of `\\` is not taken for the start of one.
        static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
            let high = r"\\u[dD][89abAB][0-9a-fA-F]{2}";
            let low = r"\\u[dD][c-fC-F][0-9a-fA-F]{2}";
            Regex::new(&format!(r#"{high}{low}|(?<high>{high})|(?<low>{low})|\\["\\]"#)).expect("a valid pattern")
        });
        if !json.contains(r"\ud") && !json.contains(r"\uD") {
            return Cow::Borrowed(json);
        }
        ESCAPE.replace_all(json, |found: &Captures| match (found.name("high"), found.name("low")) {
            (Some(high), _) if may_hold && json[high.end()..].starts_with('"') => {
                self.held = Some(high.as_str().to_owned());
                String::new()
            }
            (_, Some(low)) if json[..low.start()].ends_with('"') && self.held.is_some() => {
                self.held.take().unwrap_or_default() + low.as_str()
            }
            (None, None) => found[0].to_owned(),
            _ => REPLACEMENT.to_owned(),
        })
    }
}

/// `json` with U+FFFD for each half of a surrogate pair, and with `NaN` and `Infinity` as strings.
pub fn mend_json(json: &str) -> Cow<'_, str> {
    static NOT_FINITE: LazyLock<Regex> = LazyLock::new(|| Regex::new("NaN|-?Infinity").expect("a valid pattern"));
    let json = Surrogates::default().mend(json, false);
    if !NOT_FINITE.is_match(&json) {
        return json;
    }
    let quoted = pieces(&json).map(|piece| match piece.starts_with('"') {
        true => Cow::Borrowed(piece),
        false => NOT_FINITE.replace_all(piece, "\"$0\""),
    });
    Cow::Owned(quoted.collect())
}

/// Parses each string of JSON that stands where `schema` wants a list or an object, and takes no string.
pub fn unquote_nested(value: &mut Json, schema: &Json) {
    unquote(value, &[schema], schema);
}

fn unquote(value: &mut Json, schemas: &[&Json], root: &Json) {
    let mut choices = Vec::new();
    for schema in schemas {
        add_choices(schema, root, MAX_SCHEMA_HOPS, &mut choices);
    }
    let takes = |kind: &str| {
        let mut types = choices.iter().map(|choice| &choice["type"]);
        types.any(|types| types == kind || types.as_array().is_some_and(|types| types.iter().any(|one| one == kind)))
    };
    if let Some(text) = value.as_str().filter(|_| !takes("string") && (takes("array") || takes("object"))) {
        match parse_json(text) {
            Ok(list @ Json::Array(_)) if takes("array") => *value = list,
            Ok(object @ Json::Object(_)) if takes("object") => *value = object,
            _ => {}
        }
    }
    match value {
        Json::Array(items) => {
            let rules: Vec<&Json> = choices.iter().filter_map(|choice| choice.get("items")).collect();
            for item in items {
                unquote(item, &rules, root);
            }
        }
        Json::Object(fields) => {
            for (name, field) in fields {
                let rules: Vec<&Json> = choices.iter().filter_map(|choice| choice["properties"].get(name)).collect();
                unquote(field, &rules, root);
            }
        }
        _ => {}
    }
}

/// Adds `schema` and the schemas that it refers to or offers, each once.
fn add_choices<'a>(schema: &'a Json, root: &'a Json, hops: usize, choices: &mut Vec<&'a Json>) {
    if choices.iter().any(|known| std::ptr::eq(*known, schema)) {
        return;
    }
    choices.push(schema);
    let offered = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
    for next in referred_schema(schema, root).into_iter().chain(offered).filter(|_| hops > 0) {
        add_choices(next, root, hops - 1, choices);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_json_cannot_hold_is_mended_and_the_rest_is_left() {
        let sent = r#"{"half": "a\ud83d", "low": "\ude00b", "whole": "\ud83d\ude00", "path": "c:\\ud83d NaN", "n": [NaN, -Infinity]}"#;
        let meant = json!({"half": "a\u{fffd}", "low": "\u{fffd}b", "whole": "😀", "path": r"c:\ud83d NaN", "n": ["NaN", "-Infinity"]});
        assert_eq!(parse_json(&mend_json(sent)), Ok(meant));
    }

    #[test]
    fn a_string_is_parsed_only_where_no_string_would_do() {
        let schema = json!({
            "type": "object",
            "$defs": {"point": {"type": "object", "properties": {"tags": {"type": ["array", "null"]}}}},
            "properties": {
                "points": {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/point"}}, {"type": "null"}]},
                "either": {"type": ["string", "array"]},
                "wrong": {"type": "array"},
            },
        });
        let mut given = json!({"points": r#"[{"tags": "[1]"}]"#, "either": "[1]", "wrong": "{}", "free": "[1]"});
        unquote_nested(&mut given, &schema);
        assert_eq!(given, json!({"points": [{"tags": [1]}], "either": "[1]", "wrong": "{}", "free": "[1]"}));
    }
}
