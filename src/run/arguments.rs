//! Formats a tool call's arguments for approvers and reviewers. They see all of what will run, or a mark where
//! something was cut.

use crate::proto::{ApprovalRequested, Value};
use crate::util::text::{count_padding, cut, escape_hidden, escape_padding, first_bytes, last_bytes};

/// Small enough that a page of GetRun with a whole turn's approvals fits in one message.
const APPROVAL_BYTES: usize = 16 << 10;
const EVIDENCE_CHARS: usize = 200;

/// Normalizes the arguments that a model wrote to the JSON that the tool gets: compact, and with each key once. Text
/// that is not JSON is returned unchanged.
pub fn normalized_arguments(written: &str) -> String {
    serde_json::from_str::<serde_json::Value>(written).map_or_else(|_| written.to_owned(), |json| json.to_string())
}

fn too_large(arguments: &Value) -> String {
    format!("[cut: the arguments have {} bytes]", arguments.as_reference().map_or(0, |stored| stored.size_bytes))
}

impl ApprovalRequested {
    /// The same request, showing the `arguments` of its `tool_call`.
    pub(super) fn showing(self, arguments: &Value) -> Self {
        self.showing_up_to(arguments, APPROVAL_BYTES)
    }

    /// The same, cut only if the arguments are too large for their event.
    pub(super) fn showing_whole(self, arguments: &Value) -> Self {
        self.showing_up_to(arguments, usize::MAX)
    }

    fn showing_up_to(self, arguments: &Value, max_bytes: usize) -> Self {
        let Some(written) = arguments.as_str() else {
            return Self { arguments: too_large(arguments), arguments_cut: true, ..self };
        };
        let whole = escape_padding(&escape_hidden(&normalized_arguments(written)));
        if whole.len() <= max_bytes {
            return Self { arguments: whole, arguments_cut: false, ..self };
        }
        let start = first_bytes(&whole, APPROVAL_BYTES / 4);
        let end = last_bytes(&whole, APPROVAL_BYTES / 4);
        let left_out = whole.len() - start.len() - end.len();
        Self { arguments: format!("{start}[cut: {left_out} bytes are not shown]{end}"), arguments_cut: true, ..self }
    }
}

/// The start of the arguments, for the list of calls in a thread's evidence.
pub(super) fn for_evidence(arguments: &Value) -> String {
    match arguments.as_str() {
        Some(written) if written.len() <= EVIDENCE_CHARS => count_padding(written),
        Some(written) => cut(&count_padding(&normalized_arguments(written)), EVIDENCE_CHARS),
        None => too_large(arguments),
    }
}
