//! Finds the answer in what a model wrote around it.

use serde_json::Value as Json;

use crate::context::Context;
use crate::data::parse_json;
use crate::failure::{Category, Failure, detail};

/// Prose with more brackets than this holds no answer worth finding.
const MAX_CANDIDATES: usize = 1000;
const REASONING_TAGS: [(&str, &str); 3] =
    [("<think>", "</think>"), ("<thinking>", "</thinking>"), ("<reasoning>", "</reasoning>")];

fn unusable(code: &str, message: impl std::fmt::Display) -> Failure {
    Failure::of(Category::LlmOutput, &message, vec![detail("", code, &message)])
}

/// The answer without the reasoning that some models put before it.
pub fn text_in(reply: &str) -> Result<&str, Failure> {
    let reply = reply.trim();
    let after_reasoning = REASONING_TAGS.into_iter().find_map(|(open, close)| {
        match reply.split_once(close) {
            // Some chat templates supply the opening tag themselves, so the reply has only the closing one.
            Some((before, after)) if before.starts_with(open) || (!before.contains(open) && before.ends_with('\n')) => {
                Some(after)
            }
            // After a space, the tag is a word of a sentence.
            Some((before, after)) if !before.contains(open) && !before.ends_with(' ') && after.starts_with("\n\n") => {
                Some(after)
            }
            None if reply.starts_with(open) => Some(""),
            _ => None,
        }
    });
    Some(after_reasoning.unwrap_or(reply).trim())
        .filter(|text| !text.is_empty())
        .ok_or_else(|| unusable("empty_output", "the answer is empty"))
}

/// A stretch of text in brackets.
struct Candidate {
    parsed: Result<Json, Failure>,
    /// It has its lines to itself, or ends the text after a colon.
    stands_alone: bool,
    /// Prose has brackets too, as in `string[]`, `- [ ]`, `[2]` and `[a link]`.
    looks_like_json: bool,
    ends_text: bool,
}

/// The candidates inside code fences, and then those of the whole text. A fence counts only at the start of a line,
/// which cannot be inside a JSON string.
fn candidates(text: &str) -> Vec<Candidate> {
    let lines = format!("\n{text}");
    let fences = lines.split("\n```").skip(1).step_by(2).map(|fence| (fence, true));
    let mut found = Vec::new();
    for (part, in_fence) in fences.chain([(text, false)]) {
        let mut end = 0;
        while let Some(start) =
            part[end..].find(['{', '[']).map(|start| end + start).filter(|_| found.len() < MAX_CANDIDATES)
        {
            let (json, length) = balanced(&part[start..]);
            // Skip the whole candidate, so that a value nested in a truncated answer cannot pass for the answer.
            end = start + length;
            let before = part[..start].trim_end_matches([' ', '\t']);
            let after = part[end..].trim_start_matches([' ', '\t', '\r']);
            let has_own_lines =
                (before.is_empty() || before.ends_with('\n')) && (after.is_empty() || after.starts_with('\n'));
            let ends_text = !in_fence && after.trim_start_matches(['`', '\n', '\r', '.']).is_empty();
            found.push(Candidate {
                parsed: parse_json(&json),
                stands_alone: has_own_lines || (ends_text && before.ends_with(':')),
                looks_like_json: json[1..].trim_start().starts_with(['"', '{']),
                ends_text,
            });
        }
    }
    found
}

/// The JSON object that a model meant as its answer.
pub fn json_in(cx: &Context, reply: &str) -> Result<Json, Failure> {
    json_that_fits(cx, reply, Json::is_object)
}

/// The whole reply if it is JSON, or else the value in it that the model meant. `fits` tells rivals apart.
pub fn json_that_fits(cx: &Context, reply: &str, fits: impl Fn(&Json) -> bool) -> Result<Json, Failure> {
    if cx.reads_strictly() { meant_json(reply, fits) } else { first_json(reply) }
}

pub fn holds_json_object(reply: &str) -> bool {
    meant_json(reply, Json::is_object).is_ok_and(|json| json.is_object())
}

fn meant_json(reply: &str, fits: impl Fn(&Json) -> bool) -> Result<Json, Failure> {
    let text = text_in(reply)?;
    if let Ok(whole @ (Json::Object(_) | Json::Array(_))) = parse_json(text) {
        return Ok(whole);
    }
    let mut found = candidates(text);
    let first_error = found.iter().find_map(|candidate| candidate.parsed.as_ref().err()).cloned();
    found.retain(|candidate| candidate.looks_like_json || (candidate.stands_alone && candidate.parsed.is_ok()));
    // What is set apart from the prose wins over what is mentioned in it.
    if found.iter().any(|candidate| candidate.stands_alone) {
        found.retain(|candidate| candidate.stands_alone);
    }
    // A broken value may be the answer, and a whole one beside it only an example.
    let parsed: Result<Vec<Json>, Failure> = found.into_iter().map(|candidate| candidate.parsed).collect();
    let mut values = parsed.map_err(|error| not_json(Some(error)))?;
    if values.iter().any(&fits) {
        values.retain(fits);
    }
    match values.pop() {
        None => Err(not_json(first_error)),
        Some(last) if values.iter().all(|other| *other == last) => Ok(last),
        Some(_) => {
            Err(unusable("ambiguous_json", "the answer holds several JSON values; send only the one that is meant"))
        }
    }
}

/// The rule of release 0.1.0: the first value in a code fence, or else the first anywhere.
fn first_json(reply: &str) -> Result<Json, Failure> {
    let text = text_in(reply)?;
    if let Ok(whole @ (Json::Object(_) | Json::Array(_))) = parse_json(text) {
        return Ok(whole);
    }
    let found = candidates(text);
    let first = found.iter().find(|candidate| candidate.parsed.is_ok()).or(found.first());
    first.ok_or_else(|| not_json(None))?.parsed.clone().map_err(|error| not_json(Some(error)))
}

/// The value that `text` ends with, if any.
pub fn last_json_in(text: &str) -> Option<Json> {
    candidates(text).pop().filter(|last| last.ends_text)?.parsed.ok()
}

fn not_json(error: Option<Failure>) -> Failure {
    error.map_or_else(
        || unusable("no_json", "the answer holds no JSON"),
        |error| unusable("json_decode", error.message()),
    )
}

/// Returns `text` up to the bracket that closes its first one, without trailing commas, and the number of bytes
/// consumed.
fn balanced(text: &str) -> (String, usize) {
    let mut kept = String::new();
    let mut depth = 0_usize;
    let mut in_string = false;
    let mut escaped = false;
    for (at, letter) in text.char_indices() {
        match letter {
            _ if escaped => escaped = false,
            '\\' if in_string => escaped = true,
            '"' => in_string = !in_string,
            _ if in_string => {}
            '{' | '[' => depth += 1,
            '}' | ']' => {
                depth = depth.saturating_sub(1);
                kept.truncate(kept.trim_end().strip_suffix(',').map_or(kept.len(), str::len));
            }
            _ => {}
        }
        kept.push(letter);
        if depth == 0 {
            return (kept, at + letter.len_utf8());
        }
    }
    (kept, text.len())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn json_in(reply: &str) -> Result<Json, Failure> {
        meant_json(reply, Json::is_object)
    }

    #[test]
    fn brackets_in_prose_are_not_the_answer() {
        let any = |_: &Json| true;
        for (reply, meant) in [
            ("It returns string[], so:\n[\"a\"]", json!(["a"])),
            ("- [ ] one\n- [x] two\n\n{\"a\": 1}", json!({"a": 1})),
            ("As [2] shows, the ids are [\"a\"] here.", json!(["a"])),
            ("See [2]. The ids: [3, 4]", json!([3, 4])),
            ("```ts\nlet a: string[] = [];\n```\n```json\n[]\n```", json!([])),
            ("Not {\"a\": 0}, but:\n```json\n{\"a\": 1}\n```", json!({"a": 1})),
        ] {
            assert_eq!(meant_json(reply, any), Ok(meant), "{reply}");
        }
        for (reply, code) in [
            ("It returns string[], as [2] shows.", "no_json"),
            ("{\"a\": 0}\nor\n{\"a\": 1}", "ambiguous_json"),
            ("Like {\"a\": 0}, so {\"a\": 1 2} it is", "json_decode"),
        ] {
            assert_eq!(meant_json(reply, any).unwrap_err().code(), code, "{reply}");
        }
    }

    #[test]
    fn json_is_found_however_a_model_wraps_it() {
        for reply in [
            r#"{"a": [1, "}"]}"#,
            "Here it is:\n```json\n{\"a\": [1, \"}\"]}\n```\nAnything else?",
            "<think>maybe {\"a\": 0}?</think>\n{\"a\": [1, \"}\"]}",
            "maybe {\"a\": 0}?\n</think>\n{\"a\": [1, \"}\"]}",
            "maybe {\"a\": 0}</think>\n\n{\"a\": [1, \"}\"]}",
            "See [the note] first. {\"a\": [1, \"}\",],\n}",
        ] {
            assert_eq!(json_in(reply), Ok(json!({"a": [1, "}"]})), "{reply}");
        }
        assert_eq!(json_in(r#"{"code": "```[1]```"}"#), Ok(json!({"code": "```[1]```"})));
    }

    #[test]
    fn a_closing_tag_that_a_sentence_only_names_ends_no_reasoning() {
        let steps = "1. Strip everything up to </think>\n\n2. Save it.";
        assert_eq!(text_in(steps), Ok(steps));
    }

    #[test]
    fn each_kind_of_unusable_answer_has_its_code() {
        for (reply, code) in
            [(" \n", "empty_output"), ("<think>hm", "empty_output"), ("no", "no_json"), ("{a: 1}", "json_decode")]
        {
            assert_eq!(json_in(reply).unwrap_err().code(), code, "{reply}");
        }
    }

    #[test]
    fn no_cut_answer_passes_as_whole() {
        let whole = r#"{"plan": {"steps": [{"id": "é"}, {"id": "b\"]"}]}, "done": [1]}"#;
        for (cut, _) in whole.char_indices() {
            assert!(json_in(&whole[..cut]).is_err(), "{}", &whole[..cut]);
            assert!(json_in(&format!("```json\n{}", &whole[..cut])).is_err(), "{}", &whole[..cut]);
        }
    }

    #[test]
    fn any_document_is_found_whole_or_not_at_all_and_no_noise_panics() {
        fn document(dice: &mut fastrand::Rng, depth: u8) -> serde_json::Value {
            match dice.u8(..4) {
                0 if depth < 4 => (0..dice.u8(..3)).map(|_| document(dice, depth + 1)).collect(),
                1 if depth < 4 => (0..dice.u8(..3)).map(|_| (noise(dice, 3), document(dice, depth + 1))).collect(),
                2 => dice.i64(..).into(),
                _ => noise(dice, 5).into(),
            }
        }
        fn noise(dice: &mut fastrand::Rng, pieces: usize) -> String {
            const PIECES: [&str; 13] = ["{", "}", "[", "]", "\"", "\\", ",", ":", "```", "\n", "é", "1", "<think>"];
            (0..pieces).map(|_| dice.choice(PIECES).unwrap()).collect()
        }
        for seed in 0..1000 {
            let dice = &mut fastrand::Rng::with_seed(seed);
            let whole = json!({"a": document(dice, 0), "b": document(dice, 0)});
            let text = whole.to_string();
            assert_eq!(json_in(&format!("Here it is: {text} Enjoy.")), Ok(whole), "seed {seed}");
            assert!(json_in(&text[..text.floor_char_boundary(dice.usize(..text.len()))]).is_err(), "seed {seed}");
            let _ = json_in(&noise(dice, 30));
        }
    }
}
