//! An agent's question as an elicitation, and the reply to that as its answer.

use rmcp::ErrorData;
use rmcp::model::{ElicitRequest, ElicitRequestParams};
use serde_json::{Value as Json, json};

use crate::api::{Api, ApiError, CallHeaders, Code};
use crate::proto::{AnswerRequest, QuestionAsked};
use crate::run::{Refusal, RunId};
use crate::run_report::{Snapshot, cancel_run, question_text};
use crate::runtime::Rejection;

/// The field is free text also where there are options, since an answer need not be one of them.
pub fn elicitation(asked: &QuestionAsked) -> Result<ElicitRequest, ErrorData> {
    let schema = json!({
        "type": "object",
        "properties": {"answer": {"type": "string", "title": "Answer"}},
        "required": ["answer"],
    });
    let requested_schema =
        serde_json::from_value(schema).map_err(|why| ErrorData::internal_error(why.to_string(), None))?;
    let message = question_text(asked);
    Ok(ElicitRequest::new(ElicitRequestParams::FormElicitationParams { meta: None, message, requested_schema }))
}

/// `reply` is an `ElicitResult`, or null if the client failed to ask. The agent goes on after any reply of the user's.
pub async fn answer(api: &Api, headers: &CallHeaders, question_id: &str, reply: &Json) -> Result<(), ApiError> {
    let text = match (reply["action"].as_str(), reply["content"]["answer"].as_str()) {
        (Some("accept"), Some(text)) if !text.trim().is_empty() => text,
        (Some("accept"), _) => "(The user left the answer empty.)",
        (Some("decline"), _) => "(The user declined to answer.)",
        (Some("cancel"), _) => "(The user dismissed the question without an answer.)",
        // A client fails its open requests when it closes.
        _ => return give_up(api, headers, question_id, "the MCP client could not put a question to its user").await,
    };
    let request = AnswerRequest { question_id: question_id.to_owned(), text: text.to_owned(), ..Default::default() };
    match api.answer(headers, request).await {
        // It has expired, or somebody has answered it another way. The run's log tells the call what came of that.
        Err(late) if late.reason.as_deref() == Some("QUESTION_SETTLED") => Ok(()),
        Err(wrong) if wrong.code == Code::InvalidArgument => {
            give_up(api, headers, question_id, &format!("the answer was refused: {}", wrong.message)).await
        }
        answered => answered.map(drop),
    }
}

/// No other reply will come, and the agent must not go on as if the user had nothing to say.
async fn give_up(api: &Api, headers: &CallHeaders, question_id: &str, why: &str) -> Result<(), ApiError> {
    let run_id = RunId::of_pending(question_id).ok_or(Rejection::Refused(Refusal::UnknownQuestion))?;
    let run = Snapshot::read(api, headers, run_id.as_str()).await?;
    if run.questions.values().any(|asked| asked.question_id == question_id) {
        cancel_run(api, headers, run_id.as_str(), why).await?;
    }
    Ok(())
}
