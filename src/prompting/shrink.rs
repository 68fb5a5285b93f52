//! Makes a transcript smaller with no model call. Messages are emptied and never removed, so every tool call keeps its
//! result.

use std::ops::Range;

use crate::data::MAX_MEDIA_BYTES;
use crate::model::{Message, Role};
use crate::run::tokens_in;
use crate::transcript::{DROPPED, Transcript};

/// Shorter arguments and reasoning are kept, since they say what the model has tried.
const KEPT_BYTES: usize = 500;
const MIN_RESULT_BYTES: usize = 200;
/// Anthropic takes 100 images in a request, and only small ones above 20.
const MAX_FILES_IN_REQUEST: usize = 20;

/// The size of request, in bytes, that fills a window.
#[derive(Clone, Copy)]
pub struct Room(pub usize);

impl Room {
    pub fn percent(self, percent: usize) -> usize {
        (self.0 as u128 * percent as u128 / 100) as usize
    }
}

/// The places of the turns, each of which is a message with any results that follow it. A cut falls only between them.
pub fn turns(messages: &[Message]) -> Vec<Range<usize>> {
    let mut end = 0;
    let place = |turn: &[Message]| {
        end += turn.len();
        end - turn.len()..end
    };
    messages.chunk_by(|_, next| next.role == Role::Tool).map(place).collect()
}

pub fn total_size(messages: &[Message]) -> usize {
    messages.iter().map(Message::size).sum()
}

/// What fills a request that cannot be made smaller, for the person who must change that.
pub fn what_is_left(transcript: &Transcript) -> String {
    let all = transcript.messages();
    let kept: usize = all.iter().filter(|one| one.is_kept || one.role == Role::System).map(Message::size).sum();
    format!(
        "the request cannot be made short enough: the instructions, the goal, its inputs and steers have about {} \
         tokens, and the tools' definitions {}",
        tokens_in(kept),
        tokens_in(transcript.request().size() - total_size(all))
    )
}

/// Where the model's last reply stands, whose results it has not seen. The end, if it has not replied to the goal yet.
fn last_reply(messages: &[Message]) -> usize {
    let goal = messages.iter().position(|message| message.is_kept).unwrap_or(0);
    messages
        .iter()
        .rposition(|message| message.role == Role::Assistant)
        .filter(|at| *at > goal)
        .unwrap_or(messages.len())
}

/// Where the newest turns begin that fit in `bytes`. They include the last reply, whatever its size.
pub fn start_of_newest(transcript: &Transcript, bytes: usize) -> usize {
    let messages = transcript.messages();
    let mut size = 0;
    let fits = |turn: &Range<usize>| {
        size += total_size(&messages[turn.clone()]);
        size <= bytes
    };
    let oldest = turns(messages).into_iter().rev().take_while(fits).last();
    oldest.map_or(messages.len(), |turn| turn.start).min(last_reply(messages))
}

/// Drops results, long arguments and long reasoning before `end`, oldest first, until the request has at most `bytes`.
/// Returns whether anything went.
pub fn drop_old(transcript: &mut Transcript, end: usize, bytes: usize) -> bool {
    let before = transcript.request().size();
    let mut excess = before.saturating_sub(bytes);
    for at in 0..end {
        if excess == 0 {
            break;
        }
        let message = &transcript.messages()[at];
        let size = message.size();
        let long_arguments: Vec<usize> = (0..message.tool_calls.len())
            .filter(|call| message.tool_calls[*call].arguments.len() > KEPT_BYTES)
            .collect();
        if message.role == Role::Tool && !message.is_kept && size > DROPPED.len() {
            transcript.drop_output(at);
        } else if message.state_size() > KEPT_BYTES || !long_arguments.is_empty() {
            // The state was signed together with the arguments.
            transcript.forget_state(at);
        }
        for call in long_arguments {
            transcript.clear_arguments(at, call);
        }
        excess = excess.saturating_sub(size.saturating_sub(transcript.messages()[at].size()));
    }
    transcript.request().size() < before
}

/// The last resort: drops all before the last reply, then that reply's reasoning, and then cuts its results to equal
/// shares of the room that is left.
pub fn cut_newest(transcript: &mut Transcript, bytes: usize) -> bool {
    let before = transcript.request().size();
    let last = last_reply(transcript.messages());
    drop_old(transcript, last, bytes);
    if transcript.request().size() > bytes
        && transcript.messages().get(last).is_some_and(|reply| reply.state_size() > bytes / 4)
    {
        transcript.forget_state(last);
    }
    let excess = transcript.request().size().saturating_sub(bytes);
    let results = transcript.messages().iter().enumerate().skip(last).filter(|(_, message)| message.role == Role::Tool);
    let sizes: Vec<(usize, usize)> = results.map(|(at, message)| (at, message.text.len())).collect();
    let room = sizes.iter().map(|(_, size)| size).sum::<usize>().saturating_sub(excess);
    let share = (room / sizes.len().max(1)).max(MIN_RESULT_BYTES);
    for (at, _) in sizes.into_iter().filter(|(_, size)| excess > 0 && *size > share + DROPPED.len()) {
        transcript.cut_output(at, share);
    }
    transcript.request().size() < before
}

/// Tools' results, and the user's messages of earlier runs. The media of the goal always stay.
fn messages_with_media(transcript: &Transcript) -> Vec<usize> {
    let has_media =
        |message: &Message| (message.role == Role::Tool || !message.is_kept) && !message.attachments.is_empty();
    (0..transcript.messages().len()).filter(|at| has_media(&transcript.messages()[*at])).collect()
}

/// Replaces the images and PDFs that the model has not seen yet by a notice, or if there are none, all but the
/// goal's. Returns whether there was any.
pub fn drop_refused_media(transcript: &mut Transcript) -> bool {
    let last = last_reply(transcript.messages());
    let mut results = messages_with_media(transcript);
    if results.last().is_some_and(|newest| *newest > last) {
        results.retain(|at| *at > last);
    }
    for at in &results {
        transcript.drop_media(*at);
    }
    !results.is_empty()
}

/// If a request has more media than the APIs take, drops the oldest, down to half of that.
pub fn drop_surplus_media(transcript: &mut Transcript) -> bool {
    let exceeds = |transcript: &Transcript, part: usize| {
        let files = || transcript.messages().iter().flat_map(|message| &message.attachments);
        let bytes: u64 = files().map(|file| file.reference.size_bytes).sum();
        bytes as usize > MAX_MEDIA_BYTES / part || files().count() > MAX_FILES_IN_REQUEST / part
    };
    if !exceeds(transcript, 1) {
        return false;
    }
    let last = last_reply(transcript.messages());
    let mut results = messages_with_media(transcript);
    results.pop_if(|newest| transcript.messages()[*newest].role == Role::Tool);
    let mut has_dropped = false;
    for at in results {
        // What the model has not seen yet goes only if it must.
        if exceeds(transcript, if at < last { 2 } else { 1 }) {
            match transcript.messages()[at].role {
                Role::Tool => transcript.drop_output(at),
                _ => transcript.drop_media(at),
            }
            has_dropped = true;
        }
    }
    has_dropped
}
