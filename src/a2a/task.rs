//! A run, written as a task.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value as Json, json};

use crate::proto::{Outcome, RunState};
use crate::run_report::{Output, Report, Snapshot, approval_notice, question_text};

/// A task has one artifact, which is its root's output.
const ARTIFACT: &str = "output";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Submitted,
    Working,
    Completed,
    Failed,
    Canceled,
    InputRequired,
    /// An agent's refusal to take a task on. Tenter's outcome `rejected` is work that failed its checks, so no run has this.
    Rejected,
    AuthRequired,
}

impl State {
    /// In the order of their numbers, from 1.
    pub const NAMES: [(Self, &str); 8] = [
        (Self::Submitted, "TASK_STATE_SUBMITTED"),
        (Self::Working, "TASK_STATE_WORKING"),
        (Self::Completed, "TASK_STATE_COMPLETED"),
        (Self::Failed, "TASK_STATE_FAILED"),
        (Self::Canceled, "TASK_STATE_CANCELED"),
        (Self::InputRequired, "TASK_STATE_INPUT_REQUIRED"),
        (Self::Rejected, "TASK_STATE_REJECTED"),
        (Self::AuthRequired, "TASK_STATE_AUTH_REQUIRED"),
    ];

    pub fn of(task: &Snapshot) -> Self {
        match task.result.as_ref().map(|result| result.outcome()) {
            Some(Outcome::Ok) => Self::Completed,
            Some(Outcome::Cancelled) => Self::Canceled,
            Some(_) => Self::Failed,
            None if !task.questions.is_empty() => Self::InputRequired,
            None if !task.approvals.is_empty() => Self::AuthRequired,
            None if task.run.state() == RunState::Queued => Self::Submitted,
            None => Self::Working,
        }
    }

    fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }
}

/// A run that another protocol has started may be of no conversation, and a task must have a context.
pub fn context_id(task: &Snapshot) -> &str {
    if task.run.conversation_id.is_empty() { &task.run.run_id } else { &task.run.conversation_id }
}

/// The id of what the task waits for.
pub fn awaited(task: &Snapshot) -> Option<&str> {
    let question = task.questions.values().next().map(|asked| &*asked.question_id);
    question.or_else(|| task.approvals.values().next().map(|asked| &*asked.approval_id))
}

pub fn status(task: &Snapshot) -> Json {
    let Snapshot { run, result, questions, approvals, .. } = task;
    let state = State::of(task);
    let said = match (result, questions.values().next(), approvals.values().next()) {
        // Clients show this message as the agent's last word, so a task that has nothing to add to its output has none.
        (Some(result), ..) if state == State::Completed && result.change.is_none() && result.notes.is_empty() => None,
        (Some(result), ..) => {
            Some((format!("{}-end", run.run_id), Report::without_output(&run.run_id, result).remarks))
        }
        (_, Some(asked), _) => Some((asked.question_id.clone(), question_text(asked))),
        (.., Some(asked)) => Some((asked.approval_id.clone(), approval_notice(asked))),
        _ if run.state() == RunState::Parked => Some((format!("{}-parked", run.run_id), run.parked_reason.clone())),
        _ => None,
    };
    status_with(task, state, said)
}

/// `said` is the id and the text of the agent's message.
pub fn status_with(task: &Snapshot, state: State, said: Option<(String, String)>) -> Json {
    let mut status = json!({"state": state.name()});
    if let Some((id, text)) = said {
        status["message"] = json!({
            "messageId": id,
            "taskId": task.run.run_id,
            "contextId": context_id(task),
            "role": "ROLE_AGENT",
            "parts": [{"text": text}],
        });
    }
    if let Some(time) = task.time {
        status["timestamp"] = time.to_string().into();
    }
    status
}

pub fn task(task: &Snapshot, status: Json) -> Json {
    json!({"id": task.run.run_id, "contextId": context_id(task), "status": status})
}

pub fn status_update(task: &Snapshot, status: Json) -> Json {
    json!({"statusUpdate": {"taskId": task.run.run_id, "contextId": context_id(task), "status": status}})
}

/// The artifact of a report. One whose output is too large to send has the report's remarks, which say so.
pub fn output_part(report: Report, has_output: bool) -> Option<Json> {
    Some(match report.output {
        Some(Output::Text(text)) => json!({"text": text}),
        Some(Output::Json(data)) => json!({"data": data, "mediaType": "application/json"}),
        Some(Output::File { name, media_type, data }) => {
            json!({"raw": STANDARD.encode(data), "filename": name, "mediaType": media_type})
        }
        None if has_output => json!({"text": report.remarks}),
        None => return None,
    })
}

pub fn artifact(part: Json) -> Json {
    json!({"artifactId": ARTIFACT, "name": ARTIFACT, "parts": [part]})
}

pub fn metadata(report: &Report) -> Json {
    json!({"tenter": report.facts})
}
