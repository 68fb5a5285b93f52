//! How both stores find the runs that match a query, without reading those that do not.
//!
//! Each filter has an index that gives its runs' ids, newest first. The choice among them is made here, by looking at
//! them: SQLite has no statistics, and a plan that PostgreSQL keeps cannot suit both a common value and a rare one.

use std::ops::Range;

use async_trait::async_trait;

use super::columns::spawn_of;
use super::{RunQuery, StoreError};
use crate::proto::{self, RunState};

/// The most ids that one round takes from an index.
const MAX_IDS: usize = 4096;
/// An id begins with the time at which it was made. That is this close to the run's spawn, unless the column `off_time`
/// is set.
const ID_TIME_SLACK_MS: i64 = 1000;
/// Sorts after every id.
const AFTER_ALL_IDS: &str = "\x7f";

// The parts of the column `status`, which `formats/2_indexes.sql` defines.
const PARKED: i32 = 0;
const QUEUED: i32 = 3;
const RUNNING: i32 = 6;
const ENDED: i32 = 9;
const NO_WAIT: i32 = 0;
const ONLY_QUESTIONS: i32 = 1;
const APPROVALS: i32 = 2;
/// Any outcome that a later release adds counts as this one.
const LAST_OUTCOME: i32 = 7;

/// An index, and what to look up in it. It must give every run that matches the query, and may give others.
#[derive(Clone, Debug)]
pub enum Source {
    All,
    Principal(String),
    Conversation { id: String, principal: Option<String> },
    Session { id: String, principal: Option<String> },
    Label { key: String, value: String, principal: Option<String> },
    Status { any_of: Vec<i32>, principal: Option<String> },
    Profile { name: String, principal: Option<String> },
    Config(String),
}

#[async_trait]
pub trait Indexes: Sync {
    /// The `count` greatest ids of `source` that are less than `before`, greatest first.
    async fn newest_ids(&self, source: &Source, before: &str, count: usize) -> Result<Vec<String>, StoreError>;

    /// The least and the greatest id of the `off_time` runs that were spawned between two times, which are exclusive.
    async fn off_time_ids(&self, after: i64, before: i64) -> Result<Option<(String, String)>, StoreError>;

    /// The `count` newest of the runs `ids` that pass the query's filters.
    async fn matching(&self, ids: Vec<String>, query: &RunQuery, count: usize) -> Result<Vec<proto::Run>, StoreError>;
}

impl RunQuery {
    /// Whether `run` passes the filters, as `list` would decide it. Paging plays no part.
    pub fn matches(&self, run: &proto::Run) -> bool {
        let is = |wanted: &Option<String>, found: &String| wanted.as_ref().is_none_or(|wanted| wanted == found);
        let spawned = spawn_of(run);
        let has_ended = run.state() == RunState::Ended;
        let can_be_answered = !has_ended && run.state() != RunState::Parked;
        is(&self.principal, &run.principal)
            && is(&self.session, &run.session_id)
            && is(&self.conversation, &run.conversation_id)
            && is(&self.profile, &run.profile)
            && is(&self.config_hash, &run.config_hash)
            && self.state.is_none_or(|state| state == run.state())
            && self.outcome.is_none_or(|outcome| outcome == run.outcome())
            && (!self.pending_approval || !has_ended && run.pending_approvals > 0)
            && (!self.waits_for_person || can_be_answered && run.pending_approvals + run.pending_questions > 0)
            && self.labels.iter().all(|(key, value)| run.labels.get(key) == Some(value))
            && self.spawned_after.is_none_or(|time| spawned > time)
            && self.spawned_before.is_none_or(|time| spawned < time)
    }
}

/// Goes back through the ids in rounds. Each round reads the runs of the source that is the sparsest at that place, so
/// the work is bounded by the rarest filter.
pub async fn list(store: &impl Indexes, query: &RunQuery) -> Result<Vec<proto::Run>, StoreError> {
    let sources = sources_of(query);
    let mut range = id_range(store, query).await?;
    let mut runs = Vec::new();
    let mut count = query.limit;
    while runs.len() < query.limit && !range.is_empty() {
        let ids = sparsest(store, &sources, &range, count).await?;
        let Some(oldest) = ids.last().cloned() else { break };
        let may_have_more = ids.len() == count;
        let found = store.matching(ids, query, query.limit - runs.len()).await?;
        runs.extend(found);
        if !may_have_more {
            break;
        }
        range.end = oldest;
        count = count.saturating_mul(4).min(MAX_IDS);
    }
    Ok(runs)
}

/// The next `count` ids of the source that runs out first, or else of the one in which they reach back the furthest.
async fn sparsest(
    store: &impl Indexes,
    sources: &[Source],
    range: &Range<String>,
    count: usize,
) -> Result<Vec<String>, StoreError> {
    let mut best: Vec<String> = Vec::new();
    for source in sources {
        let mut ids = store.newest_ids(source, &range.end, count).await?;
        ids.retain(|id| *id >= range.start);
        if ids.len() < count {
            return Ok(ids);
        }
        if best.is_empty() || ids.last() < best.last() {
            best = ids;
        }
    }
    Ok(best)
}

/// Those that tend to be short come first, since a source that runs out spares the look at the others.
fn sources_of(query: &RunQuery) -> Vec<Source> {
    let principal = || query.principal.clone();
    let mut sources = Vec::new();
    sources.extend(query.session.clone().map(|id| Source::Session { id, principal: principal() }));
    sources.extend(query.conversation.clone().map(|id| Source::Conversation { id, principal: principal() }));
    for (key, value) in &query.labels {
        sources.push(Source::Label { key: key.clone(), value: value.clone(), principal: principal() });
    }
    sources.extend(statuses_of(query).map(|any_of| Source::Status { any_of, principal: principal() }));
    sources.extend(query.profile.clone().map(|name| Source::Profile { name, principal: principal() }));
    // Each source so far keeps to the principal's runs. A config's does not.
    if sources.is_empty() {
        sources.extend(principal().map(Source::Principal));
    }
    sources.extend(query.config_hash.clone().map(Source::Config));
    if sources.is_empty() {
        sources.push(Source::All);
    }
    sources
}

/// The values of the column `status` that a matching run can have. `None` if it can have any.
fn statuses_of(query: &RunQuery) -> Option<Vec<i32>> {
    if query.state.is_none() && query.outcome.is_none() && !query.pending_approval && !query.waits_for_person {
        return None;
    }
    let allows = |state: RunState| query.state.is_none_or(|wanted| wanted == state);
    let waits: &[i32] = match (query.pending_approval, query.waits_for_person) {
        (true, _) => &[APPROVALS],
        (false, true) => &[ONLY_QUESTIONS, APPROVALS],
        (false, false) => &[NO_WAIT, ONLY_QUESTIONS, APPROVALS],
    };
    let mut statuses = Vec::new();
    for (state, status) in [(RunState::Parked, PARKED), (RunState::Queued, QUEUED), (RunState::Running, RUNNING)] {
        // Only an ended run has an outcome, and nothing can be answered in a parked one.
        if allows(state) && query.outcome.is_none() && !(query.waits_for_person && state == RunState::Parked) {
            statuses.extend(waits.iter().map(|wait| status + wait));
        }
    }
    if allows(RunState::Ended) && waits.contains(&NO_WAIT) {
        match query.outcome {
            Some(outcome) => statuses.push(ENDED + i32::from(outcome).min(LAST_OUTCOME)),
            None => statuses.extend(ENDED..=ENDED + LAST_OUTCOME),
        }
    }
    Some(statuses)
}

/// The ids that the cursor and the time bounds leave. As ids, the time bounds narrow every index and need none of their
/// own.
async fn id_range(store: &impl Indexes, query: &RunQuery) -> Result<Range<String>, StoreError> {
    let id_near = |time: i64, shift_ms: i64| format!("{:012x}", (time / 1_000_000 + shift_ms).max(0));
    let mut start = query.spawned_after.map_or_else(String::new, |time| id_near(time, -ID_TIME_SLACK_MS));
    let mut end = query.spawned_before.map_or(AFTER_ALL_IDS.to_owned(), |time| id_near(time, ID_TIME_SLACK_MS + 1));
    if query.spawned_after.is_some() || query.spawned_before.is_some() {
        let after = query.spawned_after.unwrap_or(i64::MIN);
        let before = query.spawned_before.unwrap_or(i64::MAX);
        if let Some((least, greatest)) = store.off_time_ids(after, before).await? {
            start = start.min(least);
            // The end is exclusive, and this sorts just after `greatest`.
            end = end.max(format!("{greatest} "));
        }
    }
    if let Some(before) = &query.before {
        end = end.min(before.clone());
    }
    Ok(start..end)
}
