//! Keeps a long conversation within its model's window: first by dropping old tool output, then by a summary of old
//! turns, and last by cutting what is new.
//!
//! All that decides this is in the log: the window of each call, and the server's counts and refusals. So replay shrinks
//! a conversation at the same turns.

use futures::FutureExt;

use super::compaction::Compaction;
use super::shrink::{self, Room};
use crate::context::Context;
use crate::failure::Failure;
use crate::model::MEDIA_REFUSED;
use crate::run::{keys, tokens_in};
use crate::transcript::Transcript;

/// Shrinking starts at `FULL` percent of the window and aims at `ROOMY`. The gap makes it rare, so that a server's prompt
/// cache stays useful.
const FULL: usize = 80;
const ROOMY: usize = 50;
/// If dropping output leaves more than this, the next shrinking would come too soon, so there is a summary.
const CROWDED: usize = 65;
/// The newest turns that fit in this much stay word for word.
const NEWEST: usize = 25;

const USUAL_BYTES_PER_TOKEN: f64 = 4.0;
/// In a smaller request, what the server adds of its own would skew the ratio.
const LEAST_TOKENS_TO_CALIBRATE: u64 = 1000;

/// What one conversation has learned about the room that it has.
#[derive(Default)]
pub struct Window {
    /// By the server's last count, if that shows denser text than is usual.
    bytes_per_token: Option<f64>,
    /// The size of the smallest request that was refused as too long.
    refused_bytes: Option<usize>,
}

impl Window {
    /// As `calibrate`, for a request whose size is known only as Tenter's estimate of its tokens.
    pub fn calibrate_by_tokens(&mut self, estimated: u64, prompt_tokens: u64) {
        self.calibrate((estimated as f64 * USUAL_BYTES_PER_TOKEN) as usize, prompt_tokens);
    }

    /// The server counted `prompt_tokens` in a request of `size` bytes.
    pub fn calibrate(&mut self, size: usize, prompt_tokens: u64) {
        if prompt_tokens > 0 && tokens_in(size) >= LEAST_TOKENS_TO_CALIBRATE {
            self.bytes_per_token = Some((size as f64 / prompt_tokens as f64).clamp(1.0, USUAL_BYTES_PER_TOKEN));
        }
    }

    pub fn note_refusal(&mut self, cx: &Context, transcript: &mut Transcript, refusal: &Failure) {
        if refusal.code() != MEDIA_REFUSED {
            self.refused_bytes = self.refused_bytes.into_iter().chain([transcript.request().size()]).min();
        } else if shrink::drop_refused_media(transcript) {
            cx.note("the model did not take an image or a PDF that a tool returned or an earlier message held, and was told so in its place");
        }
    }

    /// Makes the transcript fit before the call `key`. Returns the window that is to be logged with that call.
    pub async fn fit(&mut self, cx: &Context, transcript: &mut Transcript, key: &str) -> Result<Option<u64>, Failure> {
        if transcript.request().has_media() && shrink::drop_surplus_media(transcript) {
            cx.note("older images or PDFs were dropped, since one request can hold only so many");
        }
        let first_summary = keys::summary(key, 1);
        let window = cx.models().context_window(&[&first_summary, key], &transcript.request().model);
        let bytes =
            window.map(|tokens| (tokens as f64 * self.bytes_per_token.unwrap_or(USUAL_BYTES_PER_TOKEN)) as usize);
        let room = Room(bytes.into_iter().chain(self.refused_bytes).min().unwrap_or(usize::MAX));
        if transcript.request().size() > room.percent(FULL) || cx.has_begun(&first_summary) {
            self.make_room(cx, transcript, key, window, room).boxed().await?;
        }
        // Release 0.1.0 learned nothing from a refusal beyond the next call.
        if cx.models().was_begun_by_first_release(key) {
            self.refused_bytes = None;
        }
        Ok(window)
    }

    async fn make_room(
        &mut self,
        cx: &Context,
        transcript: &mut Transcript,
        key: &str,
        window: Option<u64>,
        mut room: Room,
    ) -> Result<(), Failure> {
        let size = |transcript: &Transcript| transcript.request().size();
        let newest = shrink::start_of_newest(transcript, room.percent(NEWEST));
        let mut has_dropped = shrink::drop_old(transcript, newest, room.percent(ROOMY));

        let mut is_crowded = size(transcript) > room.percent(CROWDED);
        for number in 1.. {
            let compaction = Compaction::plan(transcript, room, room.percent(NEWEST));
            let key = keys::summary(key, number);
            if !cx.takes_step(&key, is_crowded && compaction.is_worth_a_call()) {
                break;
            }
            if let Some(refused) = compaction.carry_out(cx, transcript, &key, window).await? {
                room = Room(refused.min(room.percent(FULL)));
                self.refused_bytes = Some(room.0);
            }
            is_crowded = size(transcript) > room.percent(ROOMY);
        }

        // Release 0.1.0 cut the newest results sooner.
        let cut_above = if cx.models().was_begun_by_first_release(key) { ROOMY } else { CROWDED };
        if size(transcript) > room.percent(cut_above) {
            has_dropped |= shrink::cut_newest(transcript, room.percent(ROOMY));
        }
        if has_dropped {
            cx.note("tool results were dropped or cut to fit the model's context window");
        }
        Ok(())
    }
}
