//! Notices a tool call that is left in an answer's text. A local server leaves it there when it cannot parse the model's
//! own way of writing one.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;

use super::extract::{last_json_in, text_in};
use crate::failure::{Category, Failure};
use crate::model::{BAD_TOOL_CALL, ToolSpec};

const NAME_FIELDS: [&str; 5] = ["name", "tool", "tool_name", "function", "action"];
const ARGUMENT_FIELDS: [&str; 6] = ["arguments", "parameters", "args", "input", "tool_input", "action_input"];

/// The slip to correct, if `reply` holds a call of one of `tools`. A call inside a sentence is only quoted.
pub fn unsent_call(reply: &str, tools: &[ToolSpec]) -> Option<Failure> {
    if tools.is_empty() {
        return None;
    }
    let text = text_in(reply).ok()?;
    let name = in_markup(text, tools).or_else(|| in_json(&last_json_in(text)?, tools))?;
    let message = format!("the call of `{name}` was written as text, so it was not made");
    Some(Failure::new(Category::LlmOutput, BAD_TOOL_CALL, message))
}

fn in_markup<'a>(text: &str, tools: &'a [ToolSpec]) -> Option<&'a str> {
    static OPENING: LazyLock<Regex> = LazyLock::new(|| {
        let tags =
            r"<(?:\w+:)?(?:tool_calls?|tool_use|function_calls?|function=|invoke )|\[TOOL_CALLS\]|<\|python_tag\|>";
        let tokens = r"<\|tool_calls?_(?:section_)?begin\|>|<｜tool▁calls?▁begin｜>|<｜DSML｜|to=functions\.|```tool_(?:code|call)";
        Regex::new(&format!("{tags}|{tokens}")).expect("a valid pattern")
    });
    let is_quoted = |at: usize| text[..at].lines().last().unwrap_or_default().matches('`').count() % 2 == 1;
    let opening = OPENING
        .find_iter(text)
        .find(|opening| !is_quoted(opening.start()) || text[..opening.start()].ends_with('\n'))?;
    let markup = text[opening.start()..].trim_end_matches(['`', '\n', ' ']);
    let is_closed = markup.contains("</") || markup.contains("\n```");
    let ends_with_call = markup.ends_with(['>', '}', ']', ')']) || !is_closed;
    // A model that goes on to say that it will wait has still put its call on lines of its own, outside any fence.
    let before = &text[..opening.start()];
    let stands_alone = (before.is_empty() || before.ends_with('\n')) && before.matches("```").count().is_multiple_of(2);
    tools.iter().map(|tool| &*tool.name).find(|name| (ends_with_call || stands_alone) && markup.contains(name))
}

fn in_json<'a>(json: &Json, tools: &'a [ToolSpec]) -> Option<&'a str> {
    let named = NAME_FIELDS.iter().find_map(|field| json[field].as_str());
    let has_arguments = ARGUMENT_FIELDS.iter().any(|field| json.get(field).is_some());
    let own = tools.iter().map(|tool| &*tool.name).find(|name| has_arguments && named == Some(name));
    let mut wrapped = [&json[0], &json["tool_calls"], &json["tool_call"], &json["function"]].into_iter();
    own.or_else(|| wrapped.find(|inner| inner.is_object() || inner.is_array()).and_then(|inner| in_json(inner, tools)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_call_is_told_from_an_answer_that_speaks_of_one() {
        let tools = [ToolSpec::new("read_file", "", json!({}))];
        let call = r#"{"name": "read_file", "arguments": {"path": "a"}}"#;
        for slip in [
            call.to_owned(),
            format!("Let me look.\n```json\n{call}\n```"),
            format!("I will read it. <tool_call>\n{call}\n</tool_call>"),
            format!("<tool_call>[{call}]"),
            format!("<tool_call>{call}</tool_call>\nI will wait for the result."),
            format!(r#"{{"tool_calls": [{{"type": "function", "function": {call}}}]}}"#),
            "<tool_call>\n<function=read_file>\n<parameter=path>\na\n</parameter>\n</function>\n</tool_call>"
                .to_owned(),
            "<function_calls>\n<invoke name=\"read_file\">\n</invoke>\n</function_calls>".to_owned(),
            "[TOOL_CALLS]read_file[ARGS]{\"path\": \"a".to_owned(),
            "```tool_code\nread_file(path=\"a\")\n```".to_owned(),
        ] {
            assert!(unsent_call(&slip, &tools).is_some(), "{slip}");
        }
        for answer in [
            "I used read_file.".to_owned(),
            "The parser looks for `<tool_call>` before read_file runs.".to_owned(),
            format!("A call looks like {call}, as you see."),
            format!("It wrote <tool_call>{call}</tool_call> and stopped."),
            r#"{"name": "other_tool", "arguments": {}}"#.to_owned(),
            r#"{"name": "read_file", "calls": 3}"#.to_owned(),
        ] {
            assert!(unsent_call(&answer, &tools).is_none(), "{answer}");
        }
    }
}
