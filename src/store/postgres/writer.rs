//! A replica's one writer. All appends that are waiting go into one statement, so many runs share each commit.

use std::collections::HashSet;
use std::sync::Arc;

use prost::Message;
use tokio::sync::{mpsc, oneshot};

use super::connect::Connections;
use crate::run::RunId;
use crate::store::columns::{conversation_of, end_of, spawn_of};
use crate::store::{Append, Charges, MAX_IN_ONE_COMMIT, MEMORY_LINES, StoreError};

/// A group takes no more appends past this size, since PostgreSQL refuses a message of 1 GiB.
const GROUP_BYTES: usize = 32 << 20;

pub struct Job {
    pub append: Arc<Append>,
    /// The lease that was held when the append was queued. It may be lost by the time that the append is written.
    pub lease: i64,
    pub done: oneshot::Sender<Result<(), StoreError>>,
}

impl Job {
    fn first_seq(&self) -> i64 {
        self.append.records.first().map_or(0, |record| record.seq() as i64)
    }

    fn last_seq(&self) -> i64 {
        self.append.records.last().map_or(0, |record| record.seq() as i64)
    }

    fn size(&self) -> usize {
        let values = self.append.extras.values.iter().map(|value| value.encoded.len());
        let turns = self.append.extras.earlier_turns.iter().map(|turns| turns.encoded.len());
        values.chain(turns).chain(self.append.records.iter().map(Message::encoded_len)).sum()
    }
}

/// Runs until every sender is gone.
pub async fn write_all(db: Connections, mut jobs: mpsc::UnboundedReceiver<Job>) {
    while let Some(first) = jobs.recv().await {
        let mut bytes = first.size();
        let mut group = vec![first];
        while group.len() < MAX_IN_ONE_COMMIT
            && bytes < GROUP_BYTES
            && let Ok(next) = jobs.try_recv()
        {
            bytes += group.push_mut(next).size();
        }
        let written = write(&db, &group).await;
        for (n, job) in (1..).zip(group) {
            let outcome = match &written {
                Ok(written) if written.contains(&n) => Ok(()),
                Ok(_) => why_not(&db, &job).await,
                Err(error) => Err(error.clone()),
            };
            let _ = job.done.send(outcome);
        }
    }
}

/// The parameters of `append.sql`: a list for each column, in the statement's order.
#[derive(Default)]
struct Parameters<'a> {
    /// Id, lease, first and last number, principal, request id, usage, outline.
    runs: Runs<'a>,
    /// Set only by a run's first append: session, profile, config hash, spawn time.
    births: Births<'a>,
    /// Also set only then: conversation, place, the run that it goes on from, and whether it interrupts.
    places: Places,
    /// State, outcome, pending approvals and questions, end time, summary.
    states: States,
    /// In the tables from here to `sources`, the first column is the append's position in `runs`, from 1.
    events: (Ints, Ints, Vec<Vec<u8>>),
    labels: (Ints, Blobs<'a>, Blobs<'a>),
    values: (Ints, Texts<'a>, Blobs<'a>),
    receipts: (Ints, Blobs<'a>, Blobs<'a>, Texts<'a>, Ints),
    memories: (Ints, Blobs<'a>, Texts<'a>, Blobs<'a>),
    turns: (Ints, Maybe<&'a str>, Blobs<'a>),
    sources: (Ints, Texts<'a>),
    pins: (Texts<'a>, Blobs<'a>),
    /// The append's position, then hour, profile, model and labels.
    usage: (Ints, Ints, Blobs<'a>, Blobs<'a>, Vec<Vec<u8>>),
    /// For each of those: runs, calls, input tokens, output tokens, cost.
    counts: (Ints, Ints, Ints, Ints, Ints),
    /// The append's position, then `per`, value, hour, tokens and cost.
    spending: (Ints, Vec<Vec<u8>>, Blobs<'a>, Ints, Ints, Ints),
}

type Ints = Vec<i64>;
type Texts<'a> = Vec<&'a str>;
type Blobs<'a> = Vec<&'a [u8]>;
type Maybe<T> = Vec<Option<T>>;
type Runs<'a> = (Texts<'a>, Ints, Ints, Ints, Blobs<'a>, Maybe<&'a [u8]>, Maybe<Vec<u8>>, Maybe<Vec<u8>>);
type Births<'a> = (Maybe<&'a [u8]>, Maybe<&'a [u8]>, Maybe<&'a str>, Maybe<i64>);
type Places = (Maybe<Vec<u8>>, Maybe<i64>, Maybe<String>, Maybe<bool>);
type States = (Maybe<i32>, Maybe<i32>, Maybe<i32>, Maybe<i32>, Maybe<f64>, Maybe<Vec<u8>>);

impl<'a> Parameters<'a> {
    fn add(&mut self, n: i64, job: &'a Job) {
        let Append { run, principal, records, summary, usage, extras } = &*job.append;
        let summary = summary.as_ref();
        let birth = summary.filter(|_| job.first_seq() == 1);
        self.runs.extend([(
            run.as_str(),
            job.lease,
            job.first_seq(),
            job.last_seq(),
            principal.as_bytes(),
            extras.requests.first().map(|one| one.request_id.as_bytes()),
            usage.as_ref().map(Message::encode_to_vec),
            extras.outline.as_ref().map(Message::encode_to_vec),
        )]);
        self.births.extend([(
            birth.map(|run| run.session_id.as_bytes()),
            birth.map(|run| run.profile.as_bytes()),
            birth.map(|run| run.config_hash.as_str()),
            birth.map(spawn_of),
        )]);
        let conversation = conversation_of(&job.append);
        let conversation = conversation.as_ref();
        self.places.extend([(
            conversation.map(|of| of.id.clone().into_bytes()),
            conversation.map(|of| of.place as i64),
            conversation.and_then(|of| of.after.as_ref()).map(RunId::to_string),
            conversation.map(|of| of.interrupts),
        )]);
        self.states.extend([(
            summary.map(|run| run.state),
            summary.map(|run| run.outcome),
            summary.map(|run| run.pending_approvals as i32),
            summary.map(|run| run.pending_questions as i32),
            summary.and_then(end_of),
            summary.map(Message::encode_to_vec),
        )]);
        self.events.extend(records.iter().map(|record| (n, record.seq() as i64, record.encode_to_vec())));
        let labels = birth.into_iter().flat_map(|run| &run.labels);
        self.labels.extend(labels.map(|(key, value)| (n, key.as_bytes(), value.as_bytes())));
        self.values.extend(extras.values.iter().map(|one| (n, &*one.key, &*one.encoded)));
        for one in &extras.requests {
            self.receipts.extend([(n, one.request_id.as_bytes(), &*one.digest, &*one.thread_id, one.seq as i64)]);
        }
        for one in &extras.memories {
            self.memories.extend([(n, one.session.as_bytes(), &*one.path, one.line.as_bytes())]);
        }
        if let Some(turns) = &extras.earlier_turns {
            self.turns.extend([(n, turns.adds_to.as_ref().map(RunId::as_str), &*turns.encoded)]);
        }
        self.sources.extend(extras.values_from.iter().map(|source| (n, source.as_str())));
        let new_pin = extras.pin.as_ref().filter(|pin| !self.pins.0.contains(&&*pin.hash));
        self.pins.extend(new_pin.map(|pin| (&*pin.hash, &*pin.content)));
        if let Some(charges) = &extras.charges {
            self.add_charges(n, principal, charges);
        }
    }

    fn add_charges(&mut self, n: i64, principal: &'a str, charges: &'a Charges) {
        for (hour, model, [runs, calls, input, output, cost]) in charges.rows() {
            let labels = charges.labels_as_json().into_bytes();
            self.usage.extend([(n, hour, charges.profile.as_bytes(), model.as_bytes(), labels)]);
            self.counts.extend([(runs, calls, input, output, cost)]);
            for (per, value) in charges.payers(principal).filter(|_| calls > 0) {
                self.spending.extend([(n, per.into_bytes(), value.as_bytes(), hour, input + output, cost)]);
            }
        }
    }
}

/// Writes the group in one statement. Returns the positions, from 1, of the appends that were written.
async fn write(db: &Connections, group: &[Job]) -> Result<HashSet<i64>, StoreError> {
    let mut parameters = Parameters::default();
    for (n, job) in (1..).zip(group) {
        parameters.add(n, job);
    }
    let Parameters {
        runs,
        births,
        places,
        states,
        events,
        labels,
        values,
        receipts,
        memories,
        turns,
        sources,
        pins,
        usage,
        counts,
        spending,
    } = parameters;
    #[rustfmt::skip]
    let rows = db.query(include_str!("append.sql"), &[
        &runs.0, &runs.1, &runs.2, &runs.3, &runs.4, &runs.5, &runs.6, &runs.7,
        &births.0, &births.1, &births.2, &births.3,
        &places.0, &places.1, &places.2, &places.3,
        &states.0, &states.1, &states.2, &states.3, &states.4, &states.5,
        &events.0, &events.1, &events.2,
        &labels.0, &labels.1, &labels.2,
        &values.0, &values.1, &values.2,
        &receipts.0, &receipts.1, &receipts.2, &receipts.3, &receipts.4,
        &memories.0, &memories.1, &memories.2, &memories.3,
        &turns.0, &turns.1, &turns.2,
        &pins.0, &pins.1,
        &(MEMORY_LINES as i64),
        &sources.0, &sources.1,
        &usage.0, &usage.1, &usage.2, &usage.3, &usage.4,
        &counts.0, &counts.1, &counts.2, &counts.3, &counts.4,
        &spending.0, &spending.1, &spending.2, &spending.3, &spending.4, &spending.5,
    ]).await?;
    Ok(rows.iter().map(|row| row.get(0)).collect())
}

/// Finds out why an append was not written. Returns `Ok` if an earlier try wrote it, and only the reply was lost.
async fn why_not(db: &Connections, job: &Job) -> Result<(), StoreError> {
    let Append { run, principal, records, extras, .. } = &*job.append;
    let last = job.last_seq();
    let request = extras.requests.first().filter(|_| job.first_seq() == 1).map(|receipt| receipt.request_id.as_bytes());
    let sql = "SELECT
        EXISTS (SELECT FROM tenter_runs JOIN tenter_events ON run = no AND seq = last_seq
                WHERE id = $1 AND last_seq = $2 AND record = $3 AND (owner = $4 OR state = 3)),
        EXISTS (SELECT FROM tenter_runs WHERE principal = $5 AND request_id = $6)";
    let record = records.last().map(Message::encode_to_vec);
    let found = db.query(sql, &[&run.as_str(), &last, &record, &job.lease, &principal.as_bytes(), &request]).await?;
    match (found[0].get(0), found[0].get(1)) {
        (true, _) => Ok(()),
        (_, true) => Err(StoreError::RequestSeen),
        _ => Err(StoreError::Fenced),
    }
}
