//! What a tool call leaves behind: the thread's evidence, and the notices and notes about effects that are in doubt.

use super::arguments::for_evidence;
use super::ids::ThreadNo;
use super::state::Run;
use super::work_state::OpenTool;
use crate::failure::EFFECT_UNKNOWN;
use crate::proto::{Evidence, ObservedCall, Outcome, ThreadResult, ToolResult, ToolStatus, Value};
use crate::util::text::{cut, first_chars, one_line};

const MAX_OBSERVED_CALLS: usize = 500;
const MAX_DOUBTS: usize = 32;
const CHECK_FIRST: &str = "\nIt may or may not have had its effect. Check before you repeat it.";

/// Follows the result of a call whose arguments an approver changed.
pub fn edit_notice(arguments: &str) -> String {
    format!("\n[The approver replaced your arguments by these: {arguments}]")
}

impl Run {
    /// The result of a call that will never report its own. A later run's model reads it, and must not pay twice.
    pub(super) fn cut_off_notice(&self, no: ThreadNo, call: u64, tool: &OpenTool, cause: &str) -> String {
        let effect = match &tool.dispatched {
            Some((need, _)) if need.outside_effect && tool.stand_in.is_none() => CHECK_FIRST,
            None if tool.approval_id.is_some() => "\nIt did not run.",
            _ => "",
        };
        let edit = self.edited_arguments(no, call).map(edit_notice).unwrap_or_default();
        format!("The call was cut off: {cause}{effect}{edit}")
    }

    /// A note for a root's `result` that has no answer, if calls in its run may have had outside effects. Its caller might
    /// otherwise take it that nothing was done, and ask again.
    pub(super) fn note_on_unreported_effects(&self, result: &ThreadResult) -> Option<String> {
        let tools = &self[ThreadNo::ROOT].work().tools_with_effects;
        if tools.is_empty() || result.outcome() == Outcome::Ok || result.output.is_some() {
            return None;
        }
        let names = Vec::from_iter(tools.iter().map(String::as_str)).join("`, `");
        Some(format!("calls of `{}` were made before the run ended, and any outside effect stands", cut(&names, 300)))
    }

    /// `seq` is that of the `result`. What a fork has copied or reused was done by its source.
    pub(super) fn observe_effect(&mut self, seq: u64, tool: &OpenTool, name: &str, result: &ToolResult) {
        let Some((need, permit)) = &tool.dispatched else { return };
        let is_own = tool.stand_in.is_none() && self.source.as_ref().is_none_or(|source| seq > source.seq);
        let has_run = result.status() == ToolStatus::Ok || result.exit_code.is_some();
        if is_own && has_run && need.could_have_outside_effect(permit) {
            self[ThreadNo::ROOT].work_mut().tools_with_effects.insert(name.to_owned());
        }
    }

    /// A note for the thread's result, if the call was approved and did not succeed, or if its outside effect is
    /// unknown. The model sees the tool's result too, but might leave it out of its answer.
    pub(super) fn doubt_about(&self, no: ThreadNo, tool: &OpenTool, name: &str, result: &ToolResult) -> Option<String> {
        let need = tool.dispatched.as_ref().map(|(need, _)| need);
        let was_approved = self.approval_of(tool).is_some() || need.is_some_and(|need| need.was_reviewed);
        let what = match result.status() {
            ToolStatus::Ok => return None,
            // A command that exited has run.
            _ if result.exit_code.is_some() => return None,
            ToolStatus::Unknown if need.is_some_and(|need| was_approved || need.outside_effect) => {
                "may or may not have had its effect"
            }
            _ if was_approved => "was approved, and did not succeed",
            _ => return None,
        };
        let said = result.output.as_ref().and_then(Value::as_str).unwrap_or_default();
        // A failed call's output is JSON, which may be followed by the approver's reason.
        let first_json = serde_json::Deserializer::from_str(said).into_iter::<serde_json::Value>().next();
        let failure = first_json.and_then(Result::ok).unwrap_or_default();
        let why = first_chars(failure["message"].as_str().unwrap_or(said), 1000);
        // The note itself says that the effect is unknown.
        let why = one_line(&why.replacen(CHECK_FIRST, ".", 1));
        let why = why.trim_start_matches(EFFECT_UNKNOWN);
        Some(format!("the call of `{name}` by {} {what}: {}", self[no].path, cut(why, 300)))
    }

    pub(super) fn observe_result(&mut self, no: ThreadNo, tool: &OpenTool, name: &str, result: &ToolResult) {
        if let Some(doubt) = self.doubt_about(no, tool, name, result) {
            for above in self.lineage(no).collect::<Vec<_>>() {
                let work = self[above].work_mut();
                work.doubt_count += 1;
                work.doubts.extend((work.doubts.len() < MAX_DOUBTS).then(|| doubt.clone()));
            }
        }
        if !result.tree.is_empty() {
            self[no].work_mut().saw_tree(&result.tree);
        }
        let Some((need, permit)) = &tool.dispatched else { return };
        let work = self[no].work_mut();
        let could_write = need.may_change_files && permit.may_write;
        work.is_last_tree_stale |= could_write && result.tree.is_empty() && !work.base.is_empty();
        work.has_copy |= could_write && result.status() == ToolStatus::Ok;
        work.evidence.add(tool, name, result);
    }
}

impl Evidence {
    pub(super) fn add(&mut self, tool: &OpenTool, name: &str, result: &ToolResult) {
        let Some((need, _)) = &tool.dispatched else { return };
        self.call_count += 1;
        // Calls with outside effects get twice the limit, so that harmless calls cannot crowd them out.
        if self.calls.len() < MAX_OBSERVED_CALLS * if need.outside_effect { 2 } else { 1 } {
            self.calls.push(ObservedCall {
                call: result.call,
                tool: name.to_owned(),
                arguments: for_evidence(&tool.arguments),
                status: result.status().word().to_owned(),
                exit_code: result.exit_code,
                outside_effect: need.outside_effect,
                reused: tool.stand_in.is_some(),
            });
        }
    }
}
