//! Keeps a long conversation within its model's window, with no model call. Messages are emptied and never removed,
//! so every tool call keeps its result.

use super::prompt::{ModelTurn, Prompt};
use crate::context::Context;
use crate::failure::Failure;
use crate::model::{CONTEXT_OVERFLOW, Role};
use crate::run::{keys, tokens_in};
use crate::transcript::{DROPPED, Transcript};

/// Shorter arguments are kept, since they say what the model has tried.
const KEPT_ARGUMENTS_BYTES: usize = 500;
const MIN_RESULT_BYTES: usize = 200;
/// Shrinking starts at `FULL_PERCENT` of the window and goes down to `ROOMY_PERCENT`. The gap makes it rare, so that a
/// server's prompt cache stays useful.
const FULL_PERCENT: u64 = 80;
const ROOMY_PERCENT: u64 = 50;

impl Prompt {
    /// As [`Self::once`], but first shrinks a request that nearly fills the window. If the server still finds it too
    /// long, it is halved and sent once more.
    pub async fn once_within_window(&mut self, cx: &Context, key: &str) -> Result<ModelTurn, Failure> {
        self.terms.context_window = cx.models().context_window(key, &self.transcript.request().model);
        if let Some(window) = self.terms.context_window
            && tokens_in(self.transcript.request().size()) > window * FULL_PERCENT / 100
        {
            shrink(cx, &mut self.transcript, window * ROOMY_PERCENT / 100);
        }
        let reply = self.once(cx, key).await;
        let half = tokens_in(self.transcript.request().size()) / 2;
        match reply {
            Err(failure) if failure.code() == CONTEXT_OVERFLOW => {
                let has_shrunk = shrink(cx, &mut self.transcript, half);
                let again = keys::shrunk(key);
                if cx.takes_step(&again, has_shrunk) { Box::pin(self.once(cx, &again)).await } else { Err(failure) }
            }
            other => other,
        }
    }
}

/// Shrinks the transcript towards `tokens`, dropping the oldest tool results first. The last turn's results, which the
/// model has not seen, are only cut. Returns whether anything was removed.
fn shrink(cx: &Context, transcript: &mut Transcript, tokens: u64) -> bool {
    let before = transcript.request().size();
    let last_turn = transcript.messages().iter().rposition(|message| message.role == Role::Assistant).unwrap_or(0);
    let excess = drop_old(transcript, last_turn, before.saturating_sub(tokens as usize * 4));
    if excess > 0 {
        cut_recent(transcript, last_turn, excess);
    }
    let has_shrunk = transcript.request().size() < before;
    if has_shrunk {
        cx.note("tool results were dropped or cut to fit the model's context window");
    }
    has_shrunk
}

/// Drops results and long arguments before `last_turn` until `excess` bytes are gone. Returns how many are still to go.
fn drop_old(transcript: &mut Transcript, last_turn: usize, mut excess: usize) -> usize {
    for at in 0..last_turn {
        let message = &transcript.messages()[at];
        let argument_sizes: Vec<usize> = message.tool_calls.iter().map(|call| call.arguments.len()).collect();
        if excess > 0 && message.role == Role::Tool && message.text.len() > DROPPED.len() {
            excess = excess.saturating_sub(message.text.len() - DROPPED.len());
            transcript.drop_output(at);
        }
        for (call, size) in argument_sizes.into_iter().enumerate() {
            if excess > 0 && size > KEPT_ARGUMENTS_BYTES {
                excess = excess.saturating_sub(size - "{}".len());
                transcript.clear_arguments(at, call);
            }
        }
    }
    excess
}

/// Cuts the results from `last_turn` on to equal shares of the room that is left.
fn cut_recent(transcript: &mut Transcript, last_turn: usize, excess: usize) {
    let recent = transcript.messages().iter().enumerate().skip(last_turn);
    let sizes: Vec<(usize, usize)> = recent
        .filter(|(_, message)| message.role == Role::Tool)
        .map(|(at, message)| (at, message.text.len()))
        .collect();
    let room = sizes.iter().map(|(_, size)| size).sum::<usize>().saturating_sub(excess);
    let share = (room / sizes.len().max(1)).max(MIN_RESULT_BYTES);
    for (at, _) in sizes.into_iter().filter(|(_, size)| *size > share + DROPPED.len()) {
        transcript.cut_output(at, share);
    }
}
