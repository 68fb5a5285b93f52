//! Builds a run's state from the store: from its whole log, or for an ended run that is only shown, from its outline.

use super::host::Host;
use super::rejection::Rejection;
use crate::proto::Record;
use crate::run::{CorruptLog, Run, RunId};
use crate::store::{PAGE_BYTES, StoreError};

impl From<CorruptLog> for Rejection {
    fn from(corrupt: CorruptLog) -> Self {
        StoreError::Damaged(corrupt.to_string()).into()
    }
}

/// The state that the whole log leads to. Each record is also handed to `keep`.
pub async fn rebuild(host: &Host, id: &RunId, keep: impl FnMut(Record)) -> Result<Run, Rejection> {
    read_rest(host, Run::new(id.clone(), host.bounds()), keep).await
}

async fn read_rest(host: &Host, mut run: Run, keep: impl FnMut(Record)) -> Result<Run, Rejection> {
    apply_log(host, &mut run, u64::MAX, keep).await?;
    if run.last_seq == 0 { Err(Rejection::RunNotFound) } else { Ok(run) }
}

/// Applies the log's further records to `run`, up to the one numbered `seq`.
pub async fn read_up_to(host: &Host, run: &mut Run, seq: u64) -> Result<(), Rejection> {
    apply_log(host, run, seq, drop).await?;
    if run.last_seq < seq { Err(Rejection::RunNotFound) } else { Ok(()) }
}

/// Stops after the record numbered `seq`, or at the end of the log if that comes first.
async fn apply_log(host: &Host, run: &mut Run, seq: u64, mut keep: impl FnMut(Record)) -> Result<(), Rejection> {
    while run.last_seq < seq {
        let page = host.store.read(&run.id, run.last_seq, PAGE_BYTES).await?;
        if page.is_empty() {
            break;
        }
        let wanted = usize::try_from(seq - run.last_seq).unwrap_or(usize::MAX);
        for record in page.into_iter().take(wanted) {
            run.apply(&record)?;
            keep(record);
        }
    }
    Ok(())
}

/// Loads a run for display only: it may be built from its outline, so no command may be decided on it. Another
/// principal's run is not found, just as if it did not exist.
pub async fn read_to_show(host: &Host, principal: &str, id: &RunId) -> Result<Run, Rejection> {
    let stored = host.store.find(id).await?.filter(|stored| stored.principal == principal);
    let stored = stored.ok_or(Rejection::RunNotFound)?;
    if let Some(outline) = stored.outline {
        let records = host.store.read_at(id, &outline.seqs).await?;
        let mut run = Run::new(id.clone(), host.bounds());
        run.apply_outline(outline, &records)?;
        return read_rest(host, run, drop).await;
    }
    let mut run = rebuild(host, id, drop).await?;
    run.parked_reason = stored.parked_reason.filter(|_| !run.has_ended());
    run.is_asleep = stored.is_asleep && host.lets_runs_sleep();
    if let Some(outline) = run.outline().filter(|_| stored.has_ended)
        && let Err(error) = host.store.save_outline(id, &outline).await
    {
        tracing::debug!(run_id = %id, "cannot store the run's outline, so it will be read whole again: {error}");
    }
    Ok(run)
}
