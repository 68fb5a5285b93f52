//! What each edit does to the messages. A live transcript and one that is read back share this code, so they cannot
//! differ. The code and its notices, such as `DROPPED`, are part of the store's format.

use crate::model::{Message, Role, ToolRequest, is_signed_over_history, portable_name};
use crate::proto::transcript_edit::Kind as Edit;
use crate::proto::{Answer, CallPosition, CutOutput, MessageRange, Reference, RequestedCall};

pub const DROPPED: &str = "[dropped to save room; make the call again if you need it]";
const NOT_SHOWN: &str = "is not shown: this model cannot take it";
const CUT: &str = "\n[cut to save room]";

pub fn request_of(RequestedCall { id, name, arguments, extra }: RequestedCall) -> ToolRequest {
    ToolRequest { id, name, arguments, extra }
}

/// The message of a model's reply.
pub fn assistant(text: String, answer: Answer) -> Message {
    Message {
        tool_calls: answer.tool_calls.into_iter().map(request_of).collect(),
        reasoning: answer.reasoning.map(Box::new),
        ..Message::new(Role::Assistant, text)
    }
}

/// Builds the message that answers the last reply's first unanswered tool call. Results come in the order of the calls.
pub fn next_tool_result(messages: &[Message], text: String, media: &[Reference], is_error: bool) -> Message {
    let answered = messages.iter().rev().take_while(|message| message.role == Role::Tool).count();
    let call = messages.iter().nth_back(answered).and_then(|reply| reply.tool_calls.get(answered));
    Message {
        tool_call_id: call.map(|call| call.id.clone()),
        attachments: media.iter().cloned().map(Into::into).collect(),
        is_error,
        ..Message::new(Role::Tool, text)
    }
}

/// The edits that the calls of the reply at `at` need. A name that is not valid is mended and arguments that are not a
/// JSON object are emptied, since a server would refuse every later request that held them. The call's result tells
/// the model what was wrong.
pub fn mend_calls(messages: &[Message], at: usize) -> Vec<Edit> {
    let is_object = |json: &str| serde_json::from_str::<serde_json::Value>(json).is_ok_and(|json| json.is_object());
    let mut edits = Vec::new();
    for (call, request) in (0..).zip(&messages[at].tool_calls) {
        let position = CallPosition { message: at as u32, call };
        edits.extend((portable_name(&request.name) != request.name).then_some(Edit::MendName(position)));
        edits.extend((!is_object(&request.arguments)).then_some(Edit::ClearArguments(position)));
    }
    edits
}

/// Takes away the state of each reply that is signed over the message at `changed`.
pub fn forget_state_signed_over(messages: &mut [Message], changed: usize) {
    for message in messages.iter_mut().skip(changed) {
        message.reasoning.take_if(|state| is_signed_over_history(state));
    }
}

pub fn insert_user(messages: &mut Vec<Message>, at: usize, text: String) {
    messages.insert(at, Message::new(Role::User, text));
    forget_state_signed_over(messages, at);
}

/// Applies an edit to existing messages, and returns the index of the first one that it changed. `None` if the edit is
/// one that adds a message, or does not fit these messages.
pub fn change(messages: &mut Vec<Message>, edit: &Edit) -> Option<usize> {
    let first = match *edit {
        Edit::DropOutput(message) => {
            let result = messages.get_mut(message as usize)?;
            *result.text_mut() = DROPPED.to_owned();
            result.attachments.clear();
            message
        }
        Edit::CutOutput(CutOutput { message, kept_bytes }) => {
            let text = messages.get_mut(message as usize)?.text_mut();
            *text = format!("{}{CUT}", text.get(..kept_bytes as usize)?);
            message
        }
        Edit::ClearArguments(CallPosition { message, call }) => {
            messages.get_mut(message as usize)?.tool_calls.get_mut(call as usize)?.arguments = "{}".to_owned();
            message
        }
        Edit::Remove(MessageRange { start, end }) => {
            let range = start as usize..end as usize;
            messages.get(range.clone())?;
            messages.drain(range);
            start
        }
        Edit::Attach(ref reference) => {
            messages.last_mut()?.attachments.push(Reference::clone(reference).into());
            messages.len() as u32 - 1
        }
        Edit::DropMedia(message) => {
            let changed = messages.get_mut(message as usize)?;
            let files = std::mem::take(&mut changed.attachments);
            changed.text_mut().extend(files.iter().map(|file| format!("\n[{} {NOT_SHOWN}]", file.describe())));
            message
        }
        Edit::MendName(CallPosition { message, call }) => {
            let name = &mut messages.get_mut(message as usize)?.tool_calls.get_mut(call as usize)?.name;
            *name = portable_name(name);
            message
        }
        Edit::ForgetState(message) => {
            messages.get_mut(message as usize)?.forget_state();
            message
        }
        Edit::AppendEvent(_)
        | Edit::AppendTurns(_)
        | Edit::AppendSystem(_)
        | Edit::AppendUser(_)
        | Edit::AppendAssistant(_)
        | Edit::InsertUser(_) => return None,
    };
    // A reply's own thinking comes before its calls, so it stays when only they are mended.
    let is_in_call = matches!(edit, Edit::ClearArguments(_) | Edit::MendName(_));
    forget_state_signed_over(messages, first as usize + usize::from(is_in_call));
    Some(first as usize)
}
