//! A replica's one writer. All appends that are waiting go into one statement, so many runs share each commit.

use std::collections::HashSet;
use std::sync::Arc;

use prost::Message;
use tokio::sync::{mpsc, oneshot};

use super::connect::Connections;
use crate::store::{Append, MEMORY_LINES, MOST_IN_ONE_COMMIT, StoreError, end_of};

/// PostgreSQL refuses a message of 1 GiB.
const GROUP_BYTES: usize = 32 << 20;

pub struct Job {
    pub append: Arc<Append>,
    /// The lease that was held when it was asked for, which may be lost by the time that it is written.
    pub lease: i64,
    pub done: oneshot::Sender<Result<(), StoreError>>,
}

impl Job {
    fn seqs(&self) -> (i64, i64) {
        let seq = |record: Option<&crate::proto::Record>| record.map_or(0, |record| record.seq() as i64);
        (seq(self.append.records.first()), seq(self.append.records.last()))
    }

    fn size(&self) -> usize {
        let values = self.append.extras.values.iter().map(|value| value.encoded.len());
        values.chain(self.append.records.iter().map(Message::encoded_len)).sum()
    }
}

/// Runs until every sender is gone.
pub async fn write_all(db: Connections, mut jobs: mpsc::UnboundedReceiver<Job>) {
    while let Some(first) = jobs.recv().await {
        let (mut bytes, mut group) = (first.size(), vec![first]);
        while group.len() < MOST_IN_ONE_COMMIT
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

/// The places, from 1, of the appends that were written.
async fn write(db: &Connections, group: &[Job]) -> Result<HashSet<i64>, StoreError> {
    type Ints = Vec<i64>;
    type Texts<'a> = Vec<&'a str>;
    type Blobs<'a> = Vec<&'a [u8]>;
    type Maybe<T> = Vec<Option<T>>;
    type Summaries<'a> = (Maybe<&'a [u8]>, Maybe<i32>, Maybe<i32>, Maybe<f64>, Maybe<Vec<u8>>);
    let mut runs: (Texts, Ints, Ints, Ints, Blobs, Maybe<&[u8]>) = Default::default();
    let mut summaries = Summaries::default();
    let mut events: (Ints, Ints, Vec<Vec<u8>>) = Default::default();
    let mut labels: (Ints, Blobs, Blobs) = Default::default();
    let mut values: (Ints, Texts, Blobs) = Default::default();
    let mut receipts: (Ints, Blobs, Blobs, Texts, Ints) = Default::default();
    let mut memories: (Ints, Blobs, Texts, Blobs) = Default::default();
    let mut pins: (Texts, Blobs) = Default::default();
    for (n, job) in (1..).zip(group) {
        let (Append { run, principal, records, summary, extras }, (first, last)) = (&*job.append, job.seqs());
        let (summary, request) = (summary.as_ref(), extras.requests.first().map(|one| one.request_id.as_bytes()));
        runs.extend([(run.as_str(), job.lease, first, last, principal.as_bytes(), request)]);
        summaries.extend([(
            summary.map(|run| run.session_id.as_bytes()),
            summary.map(|run| run.state),
            summary.map(|run| run.pending_approvals as i32),
            summary.and_then(end_of),
            summary.map(Message::encode_to_vec),
        )]);
        events.extend(records.iter().map(|record| (n, record.seq() as i64, record.encode_to_vec())));
        let own_labels = summary.filter(|_| first == 1).into_iter().flat_map(|run| &run.labels);
        labels.extend(own_labels.map(|(key, value)| (n, key.as_bytes(), value.as_bytes())));
        values.extend(extras.values.iter().map(|one| (n, &*one.key, &*one.encoded)));
        let requests = extras.requests.iter();
        receipts
            .extend(requests.map(|one| (n, one.request_id.as_bytes(), &*one.digest, &*one.thread_id, one.seq as i64)));
        memories.extend(extras.memories.iter().map(|one| (n, one.session.as_bytes(), &*one.path, one.line.as_bytes())));
        let new_pin = extras.pin.as_ref().filter(|pin| !pins.0.contains(&&*pin.hash));
        pins.extend(new_pin.map(|pin| (&*pin.hash, &*pin.content)));
    }
    #[rustfmt::skip]
    let rows = db.query(include_str!("append.sql"), &[
        &runs.0, &runs.1, &runs.2, &runs.3, &runs.4, &runs.5,
        &summaries.0, &summaries.1, &summaries.2, &summaries.3, &summaries.4,
        &events.0, &events.1, &events.2,
        &labels.0, &labels.1, &labels.2,
        &values.0, &values.1, &values.2,
        &receipts.0, &receipts.1, &receipts.2, &receipts.3, &receipts.4,
        &memories.0, &memories.1, &memories.2, &memories.3,
        &pins.0, &pins.1,
        &(MEMORY_LINES as i64),
    ]).await?;
    Ok(rows.iter().map(|row| row.get(0)).collect())
}

/// `Ok` for an append that an earlier try wrote, whose reply was lost.
async fn why_not(db: &Connections, job: &Job) -> Result<(), StoreError> {
    let (Append { run, principal, records, extras, .. }, (first, last)) = (&*job.append, job.seqs());
    let request = extras.requests.first().filter(|_| first == 1).map(|receipt| receipt.request_id.as_bytes());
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
