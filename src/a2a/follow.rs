//! A task's updates as a stream.
//!
//! The text that the root writes for the user is streamed as the task's artifact. It is a draft: the text of a later model
//! call replaces it, and so does the output at the end, if that differs.

use std::collections::BTreeMap;

use futures::{Stream, StreamExt, TryStreamExt};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use super::error::Error;
use super::task::{self, State, awaited, context_id, status, status_update, status_with};
use crate::api::{self, Api, CallHeaders};
use crate::proto::update::Kind;
use crate::proto::{self, Delta, Event, Update, WatchRequest};
use crate::run_report::{Report, Snapshot, progress_line};

pub struct Follower {
    pub api: Api,
    pub headers: CallHeaders,
    pub task: Snapshot,
    /// A caller that sent a message is asked for the next one by the end of its stream.
    pub ends_at_question: bool,
}

/// What has been sent of the artifact. It keeps only a hash of the text, since many streams may be open.
#[derive(Default)]
struct Draft {
    /// The model call and its attempt.
    source: (u64, u32),
    bytes: usize,
    hash: Sha256,
}

impl Draft {
    /// A delta at offset 0 begins the text anew. Returns false for one after a gap, which the output will fill.
    fn add(&mut self, delta: &Delta) -> bool {
        let source = (delta.call, delta.attempt);
        if delta.offset == 0 {
            *self = Self { source, ..Self::default() };
        } else if (source, delta.offset) != (self.source, self.bytes as u64) {
            return false;
        }
        self.bytes += delta.text.len();
        self.hash.update(&delta.text);
        true
    }

    /// What `output` adds to the draft, if it begins with it.
    fn rest_of<'a>(&self, output: &'a str) -> Option<&'a str> {
        let (start, rest) = output.split_at_checked(self.bytes)?;
        (self.bytes > 0 && Sha256::digest(start) == self.hash.clone().finalize()).then_some(rest)
    }
}

impl Follower {
    fn is_over(&self) -> bool {
        self.task.result.is_some() || self.ends_at_question && State::of(&self.task) == State::InputRequired
    }

    /// Each item is a `StreamResponse`. The first is the task.
    pub async fn stream(mut self) -> Result<impl Stream<Item = Result<Json, Error>>, Error> {
        let mut updates: api::Stream<Update> = if self.is_over() {
            futures::stream::empty().boxed()
        } else {
            self.task.watch(&self.api, &self.headers, true).await?
        };
        Ok(async_stream::try_stream! {
            // Clients look for an ending or a question among the updates, also if it came before the stream began.
            let first = if self.is_over() { status_with(&self.task, State::Working, None) } else { status(&self.task) };
            yield json!({"task": task::task(&self.task, first)});
            let mut draft = Draft::default();
            let mut open_calls = BTreeMap::new();
            while !self.is_over() {
                let Some(update) = updates.try_next().await? else { break };
                let next = match update.kind {
                    Some(Kind::Event(event)) => {
                        note_call(&mut open_calls, &event);
                        self.take(&event)
                    }
                    Some(Kind::Delta(delta)) => {
                        let is_for_user = self.is_for_user(&mut open_calls, delta.call).await?;
                        let is_sent = is_for_user && draft.add(&delta);
                        is_sent.then(|| self.chunk(json!({"text": delta.text}), delta.offset > 0, false))
                    }
                    _ => None,
                };
                if let Some(next) = next {
                    yield next;
                }
            }
            drop(updates);
            for last in self.ending(&draft).await? {
                yield last;
            }
        })
    }

    /// The update that tells of the event, if it needs one. The last is left to `ending`.
    fn take(&mut self, event: &Event) -> Option<Json> {
        let standing = |task: &Snapshot| (State::of(task), awaited(task).map(str::to_owned));
        let before = standing(&self.task);
        self.task.apply(event);
        let status = if self.is_over() {
            return None;
        } else if standing(&self.task) != before {
            status(&self.task)
        } else {
            let line = progress_line(event).filter(|_| before.0 == State::Working)?;
            status_with(&self.task, State::Working, Some((format!("{}-{}", event.run_id, event.seq), line)))
        };
        Some(status_update(&self.task, status))
    }

    /// Whether the model call's text is meant for the user. One that began before the stream did is looked up in the log.
    async fn is_for_user(&self, open_calls: &mut BTreeMap<u64, bool>, call: u64) -> Result<bool, Error> {
        if !open_calls.contains_key(&call)
            && let Some(event) = event_at(&self.api, &self.headers, &self.task.run.run_id, call).await?
        {
            note_call(open_calls, &event);
        }
        Ok(*open_calls.entry(call).or_default())
    }

    fn chunk(&self, part: Json, append: bool, is_last: bool) -> Json {
        json!({"artifactUpdate": {
            "taskId": self.task.run.run_id,
            "contextId": context_id(&self.task),
            "artifact": task::artifact(part),
            "append": append,
            "lastChunk": is_last,
        }})
    }

    async fn ending(&self, draft: &Draft) -> Result<Vec<Json>, Error> {
        let mut last = status_update(&self.task, status(&self.task));
        let Some(result) = &self.task.result else { return Ok(vec![last]) };
        let mut room = self.api.scheduler.buffers().streams.hold();
        let report = Report::read(&self.api, &self.headers, &self.task.run.run_id, result, &mut room).await?;
        last["statusUpdate"]["metadata"] = task::metadata(&report);
        // A draft that came to nothing is taken back.
        let nothing = || (draft.bytes > 0).then(|| json!({"text": ""}));
        let Some(part) = task::output_part(report, result.output.is_some()).or_else(nothing) else {
            return Ok(vec![last]);
        };
        let chunk = match part["text"].as_str().and_then(|text| draft.rest_of(text)) {
            Some(rest) => self.chunk(json!({"text": rest}), true, true),
            None => self.chunk(part, false, true),
        };
        Ok(vec![chunk, last])
    }
}

/// Keeps, for each model call in flight, whether its text is meant for the user.
fn note_call(open_calls: &mut BTreeMap<u64, bool>, event: &Event) {
    match &event.kind {
        Some(proto::Kind::LlmCall(call)) => drop(open_calls.insert(event.seq, call.user_facing)),
        Some(proto::Kind::LlmResult(result)) => drop(open_calls.remove(&result.call)),
        _ => {}
    }
}

pub async fn event_at(api: &Api, headers: &CallHeaders, run_id: &str, seq: u64) -> Result<Option<Event>, Error> {
    let after_seq = seq.saturating_sub(1);
    let request = WatchRequest { thread_id: run_id.to_owned(), after_seq, deltas: false, no_follow: true };
    match api.watch(headers.clone(), request).await?.try_next().await?.and_then(|update| update.kind) {
        Some(Kind::Event(event)) if event.seq == seq => Ok(Some(event)),
        _ => Ok(None),
    }
}
