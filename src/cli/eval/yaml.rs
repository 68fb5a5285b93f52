//! Writing a case as YAML that reads back as the same case.

use std::fmt::Write;

use serde_json::Value as Json;

use super::cases::Case;
use crate::data::shape::yes_or_no;
use crate::util::text::escape_hidden;

/// The values of these keys are the user's own data, in which an empty list or a null counts.
const DATA_KEYS: [&str; 6] = ["arguments", "json", "result", "output_schema", "variables", "labels"];

/// `case` as an item of a list, without what is unset. serde_yaml would leave `Yes` unquoted, which Tenter reads as true.
pub fn list_item(case: &Case) -> anyhow::Result<String> {
    let mut yaml = String::new();
    write_item(&mut yaml, &without_unset(serde_json::to_value(case)?), 0)?;
    Ok(yaml)
}

fn without_unset(value: Json) -> Json {
    let is_set = |(key, value): &(String, Json)| match value {
        Json::Null => false,
        Json::Array(items) => !items.is_empty() || ["answers", "json"].contains(&key.as_str()),
        Json::Object(fields) => !fields.is_empty() || key == "json",
        _ => true,
    };
    let inner = |(key, value): (String, Json)| {
        let value = if DATA_KEYS.contains(&key.as_str()) && !is_input(&value) { value } else { without_unset(value) };
        (key, value)
    };
    match value {
        Json::Object(fields) => fields.into_iter().map(inner).filter(is_set).collect(),
        Json::Array(items) => items.into_iter().map(without_unset).collect(),
        other => other,
    }
}

/// An input may have any name, also that of one of the `DATA_KEYS`.
fn is_input(value: &Json) -> bool {
    value.as_object().is_some_and(|fields| fields.keys().eq(["file", "text", "json"]))
}

fn write_item(yaml: &mut String, item: &Json, indent: usize) -> std::fmt::Result {
    let start = yaml.len();
    write_fields(yaml, item, indent + 2)?;
    yaml.replace_range(start + indent..=start + indent, "-");
    Ok(())
}

fn write_fields(yaml: &mut String, map: &Json, indent: usize) -> std::fmt::Result {
    for (key, value) in map.as_object().into_iter().flatten() {
        write!(yaml, "{:indent$}{}:", "", inline(&key.as_str().into()))?;
        match value {
            Json::Object(_) if !DATA_KEYS.contains(&key.as_str()) => {
                writeln!(yaml)?;
                write_fields(yaml, value, indent + 2)?;
            }
            Json::Array(items) if items.iter().any(Json::is_object) && !DATA_KEYS.contains(&key.as_str()) => {
                writeln!(yaml)?;
                items.iter().try_for_each(|item| write_item(yaml, item, indent + 2))?;
            }
            _ => writeln!(yaml, " {}", inline(value))?,
        }
    }
    Ok(())
}

/// On one line. JSON's strings are YAML's too, so they serve wherever simpler ones would not.
fn inline(value: &Json) -> String {
    let listed = |items: Vec<String>| items.join(", ");
    match value {
        Json::String(text) if is_plain(text) => text.clone(),
        Json::String(text) if text.contains('"') && text.chars().all(|letter| (' '..='~').contains(&letter)) => {
            format!("'{}'", text.replace('\'', "''"))
        }
        Json::Array(items) => format!("[{}]", listed(items.iter().map(inline).collect())),
        Json::Object(fields) => {
            let field = |(key, value): (&String, &Json)| format!("{}: {}", inline(&key.as_str().into()), inline(value));
            format!("{{{}}}", listed(fields.iter().map(field).collect()))
        }
        other => escaped(&other.to_string()),
    }
}

fn is_plain(text: &str) -> bool {
    text.starts_with(char::is_alphabetic)
        && !text.ends_with(' ')
        && text.chars().all(|letter| letter.is_alphanumeric() || " ._-/'$()".contains(letter))
        && yes_or_no(text).is_none()
        && !text.eq_ignore_ascii_case("null")
}

/// YAML has its own escape for a character past U+FFFF, and refuses JSON's pair of surrogates.
fn escaped(json: &str) -> String {
    let escape = |letter: char| {
        let is_hidden = letter.is_control() || matches!(letter, '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}');
        let text = letter.to_string();
        if is_hidden || escape_hidden(&text) != text { format!("\\U{:08x}", u32::from(letter)) } else { text }
    };
    json.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::json;

    use super::super::suite::Suite;
    use super::*;
    use crate::fabric::Source;

    #[test]
    fn any_text_reads_back_as_it_was() {
        const PIECES: [&str; 24] = [
            "Yes",
            "no",
            "null",
            "~",
            "1e3",
            " ",
            ": ",
            "#",
            "\"",
            "'",
            "\n",
            "\r",
            "\t",
            "\\",
            "é",
            "😀",
            "\u{85}",
            "\u{2028}",
            "\u{e0041}",
            "\u{7f}",
            "- ",
            "[",
            "a",
            "\u{feff}",
        ];
        for seed in 0..500 {
            let mut dice = fastrand::Rng::with_seed(seed);
            let text: String = (0..dice.u8(0..5)).filter_map(|_| dice.choice(PIECES)).collect();
            let stub = json!({"tool": "t", "arguments": {&text: [text, null, []]}, "result": text});
            let inputs = json!({"result": {"text": text}, "empty": {"json": []}});
            let case =
                json!({"name": "n", "goal": format!("a{text}"), "answers": [text], "inputs": inputs, "stubs": [stub]});
            let case: Case = serde_json::from_value(case).unwrap();
            let yaml = format!("cases:\n{}", list_item(&case).unwrap());
            let read =
                Suite::parse(Source::new(Path::new("cases.yaml"), &yaml)).unwrap_or_else(|why| panic!("{yaml}\n{why}"));
            assert_eq!(json!(read.file.cases[0]), json!(case), "{yaml}");
        }
    }
}
