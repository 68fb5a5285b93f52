//! Whether runs did what a case expects. A rubric is checked by a model, in `play.rs`.

use regex::Regex;
use serde_json::Value as Json;

use super::cases::{CallPattern, Ending, Expect, ExpectedCalls, ExpectedOutput};
use crate::cli::run_log::{RunLog, ToolCall};
use crate::cli::view::explained;
use crate::failure::CHILDREN_NOT_OK;
use crate::proto::Usage;
use crate::run::{fits, includes};
use crate::util::text::cut;

const OUTPUT_SHOWN_CHARS: usize = 600;
const CALLS_SHOWN: usize = 20;

pub fn outcome_failure(wanted: Ending, log: &RunLog) -> Option<String> {
    let result = log.result()?;
    // A supervisor's own error only says that a child's outcome was not ok.
    let errors = log.tree.nodes.iter().filter_map(|(path, node)| Some((path, node.result.as_ref()?.error.as_ref()?)));
    let causes = errors.filter(|(_, error)| error.code != CHILDREN_NOT_OK).take(3);
    let causes: String = causes.map(|(path, error)| format!("\n  {path}: {}", explained(error))).collect();
    let got = result.outcome().word();
    (got != wanted.word()).then(|| format!("the outcome is {got}, and not {}{causes}", wanted.word()))
}

/// How the runs miss `expect`, apart from its outcome and rubric.
/// `output` is that of the last of `logs`, and the rest is about them all.
pub fn failures(expect: &Expect, logs: &[&RunLog], output: &str) -> Vec<String> {
    let calls: Vec<&ToolCall> = logs.iter().flat_map(|log| &log.tool_calls).collect();
    let usage = logs.iter().map(|log| log.full_price()).fold(Usage::default(), Usage::plus);
    [output_failures(&expect.output, output), call_failures(&expect.tool_calls, &calls), cost_failures(expect, usage)]
        .concat()
}

fn output_failures(expect: &ExpectedOutput, output: &str) -> Vec<String> {
    let lower = output.to_lowercase();
    let has = |words: &&String| lower.contains(&words.to_lowercase());
    let has_json = |part: &&Json| output.parse().is_ok_and(|whole| includes(&whole, part));
    let is_matched = |pattern: &&String| Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(output));

    let mut wrong = Vec::new();
    wrong.extend(
        expect
            .equals
            .iter()
            .filter(|text| text.trim() != output.trim())
            .map(|text| format!("is not `{}`", text.trim())),
    );
    wrong.extend(expect.contains.iter().filter(|words| !has(words)).map(|words| format!("lacks `{words}`")));
    wrong.extend(expect.excludes.iter().filter(has).map(|words| format!("has `{words}`")));
    wrong.extend(
        expect.matches.iter().filter(|one| !is_matched(one)).map(|pattern| format!("does not match `{pattern}`")),
    );
    wrong.extend(expect.json.iter().filter(|part| !has_json(part)).map(|part| format!("is not JSON with {part}")));
    if wrong.is_empty() {
        return wrong;
    }
    let shown = cut(output.trim(), OUTPUT_SHOWN_CHARS).replace('\n', "\n  > ");
    vec![format!("the output {}\n  > {shown}", wrong.join(", and "))]
}

fn cost_failures(expect: &Expect, usage: Usage) -> Vec<String> {
    let over = |what: &str, used: u64, max: Option<u64>| {
        max.filter(|max| used > *max).map(|max| format!("it took {used} {what}, and may take {max}"))
    };
    let cost = expect.max_cost_usd.and_then(|max| match usage.cost_usd() {
        0.0 if usage.tokens() > 0 => {
            Some("its cost is unknown, since its model has no `prices` under llm.models".to_owned())
        }
        cost => (cost > max).then(|| format!("it cost ${cost}, and may cost ${max}")),
    });
    let calls = over("model calls", usage.llm_calls.into(), expect.max_llm_calls.map(u64::from));
    [calls, over("tokens", usage.tokens(), expect.max_tokens), cost].into_iter().flatten().collect()
}

impl CallPattern {
    fn fits(&self, call: &ToolCall) -> bool {
        fits(&self.tool, &call.tool) && call.is_by_and_has(self.agent.as_deref(), &self.arguments)
    }

    fn described(&self) -> String {
        let arguments = if self.arguments.is_empty() {
            String::new()
        } else {
            format!(" with {}", Json::from(self.arguments.clone()))
        };
        let agent = self.agent.as_ref().map(|agent| format!(" by `{agent}`")).unwrap_or_default();
        format!("`{}`{arguments}{agent}", self.tool)
    }
}

/// A call counts once a model has asked for it, also if it was then denied.
fn call_failures(expect: &ExpectedCalls, calls: &[&ToolCall]) -> Vec<String> {
    let mut missed = Vec::new();
    if let Some(exact) = &expect.exact {
        let alike = exact.iter().zip(calls).take_while(|(pattern, call)| pattern.fits(call)).count();
        match exact.get(alike) {
            Some(pattern) => missed.push(format!("tool call {} is not {}", alike + 1, pattern.described())),
            None if alike < calls.len() => {
                missed.push(format!("there are {} tool calls, and not {alike}", calls.len()))
            }
            None => {}
        }
    }
    let mut later = calls.iter();
    if let Some(i) = expect.in_order.iter().position(|pattern| !later.any(|call| pattern.fits(call))) {
        let after = i.checked_sub(1).map(|before| format!(" after {}", expect.in_order[before].described()));
        missed.push(format!("there is no call of {}{}", expect.in_order[i].described(), after.unwrap_or_default()));
    }
    let mut taken_by = vec![None; calls.len()];
    for (i, pattern) in expect.any_order.iter().enumerate() {
        if !give_own_call(i, &expect.any_order, calls, &mut taken_by, &mut vec![false; calls.len()]) {
            let further = if calls.iter().any(|call| pattern.fits(call)) { "further " } else { "" };
            missed.push(format!("there is no {further}call of {}", pattern.described()));
        }
    }
    if let Some(last) = missed.last_mut() {
        last.push_str(if calls.is_empty() { "; no tool was called" } else { "; these were made:" });
        last.extend(calls.iter().take(CALLS_SHOWN).map(|call| format!("\n  {}", cut(&call.described(), 200))));
        last.extend((calls.len() > CALLS_SHOWN).then(|| format!("\n  and {} more", calls.len() - CALLS_SHOWN)));
    }
    let forbidden = expect.never.iter().filter_map(|pattern| {
        let call = calls.iter().find(|call| pattern.fits(call))?;
        Some(format!("{} must never be called, and was:\n  {}", pattern.described(), cut(&call.described(), 400)))
    });
    missed.into_iter().chain(forbidden).collect()
}

/// Finds the pattern `i` a call of its own. It may move an earlier pattern to another call that fits it, so that the order
/// of the patterns does not matter. This is the search for an augmenting path in bipartite matching.
fn give_own_call(
    i: usize,
    patterns: &[CallPattern],
    calls: &[&ToolCall],
    taken_by: &mut [Option<usize>],
    tried: &mut [bool],
) -> bool {
    for (place, call) in calls.iter().enumerate() {
        if patterns[i].fits(call)
            && !std::mem::replace(&mut tried[place], true)
            && taken_by[place].is_none_or(|other| give_own_call(other, patterns, calls, taken_by, tried))
        {
            taken_by[place] = Some(i);
            return true;
        }
    }
    false
}
