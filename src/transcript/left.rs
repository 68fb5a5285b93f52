//! The transcript that an ended run leaves to the next of its conversation. However the run ended, each call has a
//! result and each message an answer, so every provider takes it.

use std::fmt::Write;

use super::log_reader::LogReader;
use super::stored::{EarlierMessages, message_of, stored_of};
use super::turn_log::TurnLog;
use crate::model::{Message, Role};
use crate::proto::{self, EarlierTurns, Kind, Outcome, Spawned};
use crate::run::{INTERRUPTED_BY_MESSAGE, RunId, ThreadNo};
use crate::runtime::{HISTORY_KEY, Rejection, messages_of};
use crate::store::{Exchange, Store, StoreError, StoredTurns};
use crate::util::text::clip;

const AFTERWORD_CHARS: usize = 4000;

/// What `last` left, and the form in which the next run stores it. That run's root may have no tools.
pub async fn turns_left_by(
    store: &dyn Store,
    last: &RunId,
    has_tools: bool,
) -> Result<(EarlierMessages, StoredTurns), Rejection> {
    // A run that never started, or whose root has no tool loop, has no transcript. It adds to what an earlier one left.
    let mut newest_first = Vec::new();
    let mut run = last.clone();
    let log = loop {
        let log = TurnLog::read(store, &run, u64::MAX).await?;
        let after = &root_of(&log)?.after_run_id;
        if log.has_earlier_turns || log.last_turn_of(ThreadNo::ROOT.0).is_some() || after.is_empty() {
            break log;
        }
        run = RunId::new(after);
        newest_first.push(log);
    };

    let reader = LogReader::new(store, &run);
    let earlier = reader.earlier().await?;
    let mut messages = match log.last_turn_of(ThreadNo::ROOT.0) {
        Some(turn) => reader.through(turn).await?,
        None => earlier.messages.iter().cloned().map(message_of).collect(),
    };
    for log in [&log].into_iter().chain(newest_first.iter().rev()) {
        add_what_is_missing(store, &reader, log, &mut messages).await?;
        messages.extend(afterwords(log).map(|text| Message::new(Role::User, format!("[From the host: {text}]"))));
    }
    if !has_tools {
        write_calls_as_text(&mut messages);
    }
    let left = EarlierMessages {
        messages: messages.into_iter().map(stored_of).collect(),
        holder: log.holder.unwrap_or_else(|| earlier.holder.clone()),
        last_request: log.last_request.or(earlier.last_request),
        preamble_hash: log.preamble_hash.unwrap_or_else(|| earlier.preamble_hash.clone()),
    };
    let stored = left.to_stored(Some((&run, &earlier.messages)));
    Ok((left, stored))
}

/// As [`turns_left_by`], for a fork or a rerun, whose recording has the turns that its source started from.
pub fn turns_of_source(whole: EarlierTurns, has_tools: bool) -> (EarlierMessages, StoredTurns) {
    let mut turns = EarlierMessages::default();
    turns.add(whole);
    if !has_tools {
        let mut messages: Vec<Message> = turns.messages.into_iter().map(message_of).collect();
        write_calls_as_text(&mut messages);
        turns.messages = messages.into_iter().map(stored_of).collect();
    }
    let stored = turns.to_stored(None);
    (turns, stored)
}

fn root_of(log: &TurnLog) -> Result<&Spawned, StoreError> {
    match &log.spawned.kind {
        Some(Kind::Spawned(root)) => Ok(root),
        _ => Err(StoreError::Damaged("an earlier run of the conversation is missing".into())),
    }
}

/// Adds the run's goal if no model was asked, and its answer if no model gave that, or else why it has none.
async fn add_what_is_missing(
    store: &dyn Store,
    reader: &LogReader<'_>,
    log: &TurnLog,
    messages: &mut Vec<Message>,
) -> Result<(), Rejection> {
    let turn = log.last_turn_of(ThreadNo::ROOT.0);
    if turn.is_some() && messages.last().is_some_and(|last| last.role == Role::Assistant) {
        return Ok(());
    }
    let mut said = messages_of(store, &Exchange { spawned: log.spawned.clone(), ended: log.ended.clone() }).await?;
    let answer = said.pop_if(|last| last.role() == proto::Role::Assistant);
    if turn.is_none() {
        let role = |of: proto::Role| if of == proto::Role::Assistant { Role::Assistant } else { Role::User };
        messages.extend(said.into_iter().map(|message| Message::new(role(message.role()), message.text)));
        if let Some(goal) = messages.last_mut() {
            add_inputs(goal, root_of(log)?);
        }
    }
    let outcome = log.ended.as_ref().and_then(|ended| ended.result()).map(|result| result.outcome());
    let answer_stands = outcome == Some(Outcome::Ok) || turn.is_none();
    let text = match answer {
        Some(answer) if answer_stands && !answer.text.trim().is_empty() => answer.text,
        _ => {
            let begun = reader.text_of(&turn.and_then(|turn| turn.unfinished.clone())).await?;
            let how = match error_of(log).map(|error| &*error.code) {
                Some(INTERRUPTED_BY_MESSAGE) => "interrupted by a later message",
                _ if outcome == Some(Outcome::Cancelled) => "cancelled, so it is not to be taken up unasked",
                _ => outcome.unwrap_or_default().word(),
            };
            format!("{begun}\n[This turn ended here, without an answer. Its outcome: {how}.]").trim_start().to_owned()
        }
    };
    messages.push(Message::new(Role::Assistant, text));
    Ok(())
}

fn error_of(log: &TurnLog) -> Option<&proto::Error> {
    log.ended.as_ref()?.result()?.error.as_ref()
}

/// What the model could not learn before the run ended, and would otherwise take for done, or for not done.
fn afterwords(log: &TurnLog) -> impl Iterator<Item = String> {
    let result = log.ended.as_ref().and_then(|ended| ended.result());
    let why_rejected = error_of(log).filter(|_| result.is_some_and(|result| result.outcome() == Outcome::Rejected));
    let rejection = why_rejected.map(|why| format!("that work was rejected: {}", clip(&why.message, AFTERWORD_CHARS)));
    let lost = (!log.unmerged.is_empty()).then(|| {
        let paths = clip(&log.unmerged.values().cloned().collect::<Vec<_>>().join(", "), AFTERWORD_CHARS);
        format!("the changes of {paths} were not accepted, and now cannot be. Delegate again if they are wanted.")
    });
    // A root that ends `ok` has had all its children's results.
    let unreported = log.outside_calls.notice().filter(|_| result.is_none_or(|result| result.outcome() != Outcome::Ok));
    rejection.into_iter().chain(lost).chain(unreported)
}

fn add_inputs(goal: &mut Message, root: &Spawned) {
    for (name, value) in root.inputs.iter().filter(|(name, _)| *name != HISTORY_KEY) {
        let _ = match (value.as_media_reference(), value.as_reference()) {
            (Some(file), _) => {
                goal.attachments.push(file.clone().into());
                write!(goal.text, "\n\n[{name}]\n[a file is attached]")
            }
            (_, Some(large)) => {
                write!(goal.text, "\n\n[{name}]\n[not shown: it is stored under the key `{}`]", large.key)
            }
            _ => write!(goal.text, "\n\n[{name}]\n{}", value.as_str().unwrap_or_default()),
        };
    }
}

/// Some servers refuse tool calls among the messages of a request that offers no tools.
fn write_calls_as_text(messages: &mut [Message]) {
    let has_calls = |message: &Message| !message.tool_calls.is_empty();
    let first = messages.iter().position(has_calls).unwrap_or(messages.len());
    for message in &mut messages[first..] {
        message.forget_state();
        for call in std::mem::take(&mut message.tool_calls) {
            let _ = write!(message.text_mut(), "\n[Called {} with {}]", call.name, call.arguments);
        }
        if message.tool_call_id.take().is_some() {
            message.role = Role::User;
            message.is_error = false;
            message.text_mut().insert_str(0, "[The call's result]\n");
        }
    }
}
