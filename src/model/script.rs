//! Replies from `llm.script`, so that a fabric can be tested with no model.

use std::time::Duration;

use async_trait::async_trait;

use super::error::ModelError;
use super::provider::ModelProvider;
use super::reply::Reply;
use super::request::{ModelRequest, Role, ToolRequest};
use crate::fabric::Script;

pub struct Scripted(pub Script);

#[async_trait]
impl ModelProvider for Scripted {
    async fn answer(&self, request: &ModelRequest, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        let ModelRequest { path, turn, .. } = request;
        let missing = || {
            let hint = if self.0.has_when() {
                "; `when` is looked for in the last user message, which may be a steer"
            } else {
                ""
            };
            ModelError::permanent("no_scripted_reply", format!("llm.script has no reply for {path}, turn {turn}{hint}"))
        };
        let said = request.messages.iter().rfind(|message| message.role == Role::User).map_or("", |last| &last.text);
        let scripted = self.0.reply_for(path, *turn, said).ok_or_else(missing)?;

        pause(scripted.pause_ms).await;
        let json = scripted.json.as_ref().map(ToString::to_string);
        for word in json.as_deref().or(scripted.text.as_deref()).unwrap_or_default().split_inclusive(' ') {
            reply.push_text(word)?;
            pause(scripted.word_ms).await;
        }
        if let Some(fail) = &scripted.fail {
            let message = format!("the script answers HTTP {}: {}", fail.status, fail.message);
            // Permanent whatever the status, since a retry would get the same scripted reply.
            return Err(ModelError::permanent("http_error", message));
        }
        for call in &scripted.tool_calls {
            reply.push_tool_call(ToolRequest::new("", &call.name, serde_json::json!(call.arguments).to_string()))?;
        }
        reply.set_finish_reason(if scripted.tool_calls.is_empty() { "stop" } else { "tool_calls" });
        Ok(())
    }

    fn name(&self) -> &str {
        "script"
    }

    fn takes_media(&self) -> bool {
        true
    }
}

async fn pause(milliseconds: u64) {
    if milliseconds > 0 {
        tokio::time::sleep(Duration::from_millis(milliseconds)).await;
    }
}
