//! What happens in a run, in a line of text.

use crate::proto::{ApprovalRequested, Event, Kind, QuestionAsked};
use crate::util::text::clip;

const ARGUMENTS_CHARS: usize = 500;

/// `None` for an event that a caller need not hear of.
pub fn progress_line(event: &Event) -> Option<String> {
    let is_of_root = event.thread_id == event.run_id;
    let what = match event.kind.as_ref()? {
        Kind::Started(_) if !is_of_root => "has started".to_owned(),
        Kind::Ended(_) if !is_of_root => format!("has ended: {}", event.result()?.outcome().word()),
        Kind::ToolCall(call) => format!("calls {}", clip(&call.name, 100)),
        Kind::StepStarted(step) => format!("is at the step {}", step.id),
        Kind::Verifying(_) => "has finished, and its work is being verified".to_owned(),
        Kind::Verified(verification) => format!("has the verdict: {}", verification.verdict().word()),
        _ => return None,
    };
    Some(format!("{} {what}", event.path))
}

pub fn question_text(asked: &QuestionAsked) -> String {
    let options: String = asked.options.iter().map(|option| format!("\n- {option}")).collect();
    format!("{}{options}", asked.question)
}

/// The caller may be a model, so it is only told of an approval, and has no way to give it.
pub fn approval_notice(asked: &ApprovalRequested) -> String {
    let ApprovalRequested { tool, arguments, approval_id, .. } = asked;
    let arguments = clip(arguments, ARGUMENTS_CHARS);
    format!("A person must allow or deny the call {tool} {arguments} in Tenter. Its approval id is {approval_id}.")
}
