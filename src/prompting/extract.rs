//! Finds the answer in what a model wrote around it.

use serde_json::Value as Json;

use crate::failure::{Category, Failure, detail};

/// How many opening brackets to try as the start of the JSON. Prose with more holds no answer worth finding, and each
/// try may read the rest of the text.
const MAX_STARTS_TRIED: usize = 16;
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
            None if reply.starts_with(open) => Some(""),
            _ => None,
        }
    });
    Some(after_reasoning.unwrap_or(reply).trim())
        .filter(|text| !text.is_empty())
        .ok_or_else(|| unusable("empty_output", "the answer is empty"))
}

/// The whole reply if it is JSON; else the first value in a code fence; else the first anywhere.
pub fn json_in(reply: &str) -> Result<Json, Failure> {
    let text = text_in(reply)?;
    if let Ok(whole @ (Json::Object(_) | Json::Array(_))) = crate::data::parse_json(text) {
        return Ok(whole);
    }
    let mut first_error = None;
    // Only a fence that starts a line counts, since that cannot be inside a JSON string.
    let lines = format!("\n{text}");
    for mut rest in lines.split("\n```").skip(1).step_by(2).chain([text]) {
        for _ in 0..MAX_STARTS_TRIED {
            let Some(start) = rest.find(['{', '[']) else { break };
            let (candidate, length) = balanced(&rest[start..]);
            match crate::data::parse_json(&candidate) {
                Ok(json) => return Ok(json),
                Err(error) => first_error.get_or_insert(error),
            };
            // Skip the whole failed candidate, so that a value nested in a truncated answer cannot pass for the answer.
            rest = &rest[start + length..];
        }
    }
    Err(first_error.map_or_else(
        || unusable("no_json", "the answer holds no JSON"),
        |error| unusable("json_decode", error.message()),
    ))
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

    #[test]
    fn json_is_found_however_a_model_wraps_it() {
        for reply in [
            r#"{"a": [1, "}"]}"#,
            "Here it is:\n```json\n{\"a\": [1, \"}\"]}\n```\nAnything else?",
            "<think>maybe {\"a\": 0}?</think>\n{\"a\": [1, \"}\"]}",
            "maybe {\"a\": 0}?\n</think>\n{\"a\": [1, \"}\"]}",
            "See [the note] first. {\"a\": [1, \"}\",],\n}",
        ] {
            assert_eq!(json_in(reply), Ok(json!({"a": [1, "}"]})), "{reply}");
        }
        assert_eq!(json_in(r#"{"code": "```[1]```"}"#), Ok(json!({"code": "```[1]```"})));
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
