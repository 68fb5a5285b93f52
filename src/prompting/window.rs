//! Keeps a long conversation within its model's window, with no model call. Messages are emptied and never removed,
//! so every tool call keeps its result.

use super::prompt::Prompt;
use crate::context::Context;
use crate::failure::Failure;
use crate::model::{CONTEXT_OVERFLOW, Message, ModelRequest, Role};
use crate::run::{keys, tokens_in};

const DROPPED: &str = "[dropped to save room; make the call again if you need it]";
/// Shrinking starts at the first share of the window and goes down to the second, so that it is rare and a
/// server's prompt cache stays of use.
const FULL_PERCENT: u64 = 80;
const ROOMY_PERCENT: u64 = 50;

impl Prompt {
    /// As [`Self::once`]. If the server still finds the request too long, it is halved and sent once more.
    pub async fn once_within_window(&mut self, cx: &Context, key: &str) -> Result<Result<Message, Failure>, Failure> {
        self.terms.context_window = cx.models().context_window(key, &self.request.model);
        if let Some(window) = self.terms.context_window
            && tokens_in(self.request.size()) > window * FULL_PERCENT / 100
        {
            shrink(cx, &mut self.request, window * ROOMY_PERCENT / 100);
        }
        let reply = self.once(cx, key).await;
        let half = tokens_in(self.request.size()) / 2;
        match reply {
            Err(failure) if failure.code() == CONTEXT_OVERFLOW => {
                let has_shrunk = shrink(cx, &mut self.request, half);
                let again = keys::shrunk(key);
                if cx.takes_step(&again, has_shrunk) { Box::pin(self.once(cx, &again)).await } else { Err(failure) }
            }
            other => other,
        }
    }
}

/// Oldest first. The last turn's results, which the model has not seen, are only cut. Says whether anything went.
fn shrink(cx: &Context, request: &mut ModelRequest, tokens: u64) -> bool {
    let (before, target) = (request.size(), tokens as usize * 4);
    let last_turn = request.messages.iter().rposition(|message| message.role == Role::Assistant).unwrap_or(0);
    let ((old, recent), mut excess) = (request.messages.split_at_mut(last_turn), before.saturating_sub(target));
    for message in old {
        let result = (message.role == Role::Tool).then_some((&mut message.text, DROPPED));
        let arguments = message
            .tool_calls
            .iter_mut()
            .map(|call| (&mut call.arguments, "{}"))
            .filter(|(arguments, _)| arguments.len() > 500);
        for (text, stub) in result.into_iter().chain(arguments) {
            if excess > 0 && text.len() > stub.len() {
                excess = excess.saturating_sub(std::mem::replace(text, stub.to_owned()).len() - stub.len());
            }
        }
    }
    let mut results: Vec<&mut String> =
        recent.iter_mut().filter(|message| message.role == Role::Tool).map(|message| &mut message.text).collect();
    let share =
        (results.iter().map(|text| text.len()).sum::<usize>().saturating_sub(excess) / results.len().max(1)).max(200);
    for text in results.iter_mut().filter(|text| excess > 0 && text.len() > share + DROPPED.len()) {
        text.truncate(text.floor_char_boundary(share));
        text.push_str("\n[cut to save room]");
    }
    let shrunk = request.size() < before;
    if shrunk {
        cx.note("tool results were dropped or cut to fit the model's context window");
    }
    shrunk
}
