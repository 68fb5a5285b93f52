//! Conversions to and from column values, which both stores share.

use std::time::SystemTime;

use prost::Message;
use prost_types::Timestamp;

use super::conversations::Exchange;
use super::{Append, StoreError};
use crate::proto::{self, Detail, Kind, Outline, Record, RunState, Usage};
use crate::run::InConversation;

pub fn seconds_of(time: SystemTime) -> f64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

/// Nanoseconds since 1970. A time outside the years 1678 to 2262 becomes the nearest that fits.
pub fn nanoseconds_of(time: Timestamp) -> i64 {
    time.seconds.saturating_mul(1_000_000_000).saturating_add(time.nanos.into())
}

pub fn end_of(summary: &proto::Run) -> Option<f64> {
    summary.end_time.and_then(|time| time.try_into().ok()).map(seconds_of)
}

pub fn spawn_of(summary: &proto::Run) -> i64 {
    summary.spawn_time.map_or(0, nanoseconds_of)
}

/// Set if `append` creates a run of a conversation.
pub fn conversation_of(append: &Append) -> Option<InConversation> {
    InConversation::begun_by(append.records.first()?)
}

pub fn exchange(spawned: &[u8], ended: Option<&[u8]>) -> Result<Exchange, StoreError> {
    let event_in = |encoded| Ok::<_, StoreError>(decode_record(encoded)?.event.unwrap_or_default());
    Ok(Exchange { spawned: event_in(spawned)?, ended: ended.map(event_in).transpose()? })
}

/// A conversation as ListConversations shows it, from the summaries of its first and last runs.
pub fn listed_conversation(first: &[u8], last: &[u8], busy: bool) -> Result<proto::Conversation, StoreError> {
    let first = proto::Run::decode(first)?;
    let last = proto::Run::decode(last)?;
    Ok(proto::Conversation {
        conversation_id: last.conversation_id,
        principal: last.principal,
        goal: first.goal,
        last_run_id: last.run_id,
        create_time: first.spawn_time,
        update_time: last.end_time.or(last.spawn_time),
        busy,
    })
}

pub fn decode_record(encoded: &[u8]) -> Result<Record, StoreError> {
    let mut record = Record::decode(encoded)?;
    // prost drops the fields that it does not know, so what is left encodes shorter.
    record.has_unknown_fields = record.encoded_len() < encoded.len();
    Ok(record)
}

/// An outline that cannot be decoded counts as missing, since it can be rebuilt from the log.
pub fn decode_outline(encoded: Option<&[u8]>) -> Option<Outline> {
    Outline::decode(encoded?).ok()
}

/// A run as ListRuns shows it.
pub fn listed_run(
    summary: &[u8],
    usage: Option<&[u8]>,
    parked_reason: Option<String>,
) -> Result<proto::Run, StoreError> {
    let mut run = proto::Run::decode(summary)?;
    if let Some(usage) = usage.filter(|_| run.end_time.is_none()) {
        run.usage = Some(Usage::decode(usage)?);
    }
    if let Some(reason) = parked_reason {
        run.set_state(RunState::Parked);
        run.parked_reason = reason;
    }
    Ok(run)
}

/// Upgrades a run's summary from format 1, where the config hash and the workspaces are only in the run's first record. `None` if the
/// summary is damaged.
pub fn migrated_summary(summary: &[u8], first_record: Option<&[u8]>) -> Option<proto::Run> {
    let mut run = proto::Run::decode(summary).ok()?;
    let first = first_record.and_then(|record| Record::decode(record).ok()).unwrap_or_default();
    if let (Some(Kind::Spawned(spawned)), Some(Detail::Birth(birth))) = (first.kind(), &first.detail) {
        // Keep the hash only if it is hex, so that a damaged one is safe in any column and statement.
        run.config_hash = hex::decode(&birth.pin).map(|_| birth.pin.clone()).unwrap_or_default();
        run.workspace_roots = spawned.assignment.as_ref().map(|given| given.roots().to_vec()).unwrap_or_default();
    }
    Some(run)
}
