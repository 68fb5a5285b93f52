//! The one writer. It puts all appends that are waiting into one transaction, so many runs share each fsync.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::SystemTime;

use prost::Message;
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior, params, params_from_iter};
use tokio::sync::oneshot;

use super::folder::{Folder, Role};
use crate::proto;
use crate::run::{InConversation, RunId};
use crate::store::columns::{conversation_of, end_of, nanoseconds_of, spawn_of};
use crate::store::{Append, Charges, Extras, MAX_IN_ONE_COMMIT, MEMORY_LINES, Receipt, StoreError};

pub const LAST_CHANGE: &str = "SELECT coalesce(max(guest_change), 0) FROM runs WHERE guest_change IS NOT NULL";

pub enum Job {
    Append(Appending),
    Statement(Statement),
    Other(Box<dyn FnOnce(&Connection) + Send>),
}

pub struct Appending {
    pub append: Arc<Append>,
    pub done: oneshot::Sender<Result<(), StoreError>>,
}

pub struct Statement {
    pub sql: &'static str,
    pub given: Vec<rusqlite::types::Value>,
    pub done: oneshot::Sender<Result<usize, StoreError>>,
}

/// What came of each append of a commit, and how many rows each of its statements changed.
struct Committed {
    appends: Vec<Result<(), StoreError>>,
    statements: Vec<Result<usize, StoreError>>,
}

/// Runs until every sender is gone.
pub fn write_all(mut connection: Connection, folder: &Folder, jobs: &mpsc::Receiver<Job>) {
    while let Ok(first) = jobs.recv() {
        let mut group = Vec::new();
        let mut statements = Vec::new();
        for job in std::iter::once(first).chain(jobs.try_iter().take(MAX_IN_ONE_COMMIT - 1)) {
            match job {
                Job::Append(appending) => group.push(appending),
                Job::Statement(statement) => statements.push(statement),
                Job::Other(change) => change(&connection),
            }
        }
        if group.is_empty() && statements.is_empty() {
            continue;
        }
        let committed = commit(&mut connection, folder, &group, &statements).unwrap_or_else(|error| {
            let error = StoreError::from(error);
            Committed { appends: vec![Err(error.clone()); group.len()], statements: vec![Err(error); statements.len()] }
        });
        for (Appending { append, done }, outcome) in group.into_iter().zip(committed.appends) {
            drop(append);
            let _ = done.send(outcome);
        }
        for (statement, outcome) in statements.into_iter().zip(committed.statements) {
            let _ = statement.done.send(outcome);
        }
    }
}

fn commit(
    connection: &mut Connection,
    folder: &Folder,
    group: &[Appending],
    statements: &[Statement],
) -> rusqlite::Result<Committed> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let appends: Vec<_> = group.iter().map(|job| write(&transaction, folder, &job.append)).collect::<Result<_, _>>()?;
    let written = group.iter().zip(&appends).filter(|(_, outcome)| outcome.is_ok());
    add_usage(&transaction, written.map(|(job, _)| &*job.append))?;
    let execute = |one: &Statement| transaction.prepare_cached(one.sql)?.execute(params_from_iter(&one.given)).map(Ok);
    let statements = statements.iter().map(execute).collect::<Result<_, _>>()?;
    transaction.commit()?;
    Ok(Committed { appends, statements })
}

/// A commit's charges mostly go to the same few rows, so they are summed first.
fn add_usage<'a>(db: &Transaction, appends: impl Iterator<Item = &'a Append>) -> rusqlite::Result<()> {
    let mut sums = BTreeMap::<_, (&Charges, [i64; 5])>::new();
    for Append { principal, extras, .. } in appends {
        let Some(charges) = extras.charges.as_deref() else { continue };
        for (hour, model, counts) in charges.rows() {
            let key = (principal, hour, model, &charges.profile, &charges.labels);
            let (_, sum) = sums.entry(key).or_insert((charges, [0; 5]));
            sum.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
        }
    }
    let mut spending = BTreeMap::<_, [i64; 2]>::new();
    for ((principal, hour, model, profile, _), (charges, [runs, calls, input, output, cost])) in sums {
        let sql = "INSERT INTO usage
                (principal, hour, profile, model, labels, runs, llm_calls, input_tokens, output_tokens, cost)
            VALUES (?1,?2,?3,?4,?5,?6,?7,?8,?9,?10)
            ON CONFLICT DO UPDATE SET runs = runs + ?6, llm_calls = llm_calls + ?7, input_tokens = input_tokens + ?8,
                output_tokens = output_tokens + ?9, cost = cost + ?10";
        let labels = charges.labels_as_json();
        db.prepare_cached(sql)?
            .execute(params![principal, hour, profile, model, labels, runs, calls, input, output, cost])?;
        for (per, value) in charges.payers(principal).filter(|_| calls > 0) {
            let [tokens_so_far, cost_so_far] = spending.entry((per, value, hour)).or_default();
            *tokens_so_far += input + output;
            *cost_so_far += cost;
        }
    }
    for ((per, value, hour), [tokens, cost]) in spending {
        let sql = "INSERT INTO spending (per, value, hour, tokens, cost) VALUES (?1,?2,?3,?4,?5)
            ON CONFLICT DO UPDATE SET tokens = tokens + ?4, cost = cost + ?5";
        db.prepare_cached(sql)?.execute(params![per, value, hour, tokens, cost])?;
    }
    Ok(())
}

/// The inner error refuses only this append, before any of it is written. The outer error fails the whole transaction.
fn write(db: &Transaction, folder: &Folder, append: &Append) -> rusqlite::Result<Result<(), StoreError>> {
    let Append { run: id, principal, records, summary, usage, extras } = append;
    let found: Option<(i64, i64)> = db
        .prepare_cached("SELECT no, (SELECT max(seq) FROM events WHERE run = no) FROM runs WHERE id = ?")?
        .query_row([id.as_str()], |row| Ok((row.get(0)?, row.get(1)?)))
        .optional()?;
    let next = found.map_or(1, |(_, last)| last as u64 + 1);
    if records.first().is_some_and(|first| first.seq() != next) {
        return Ok(Err(StoreError::Fenced));
    }

    let run = match (found, summary) {
        (Some((run, _)), None) => run,
        (Some((run, _)), Some(summary)) => {
            update_run(db, run, summary)?;
            run
        }
        (None, None) => return Ok(Err(StoreError::Fenced)),
        (None, Some(summary)) => {
            let mut seen = db.prepare_cached("SELECT 1 FROM receipts WHERE principal = ? AND request_id = ?")?;
            for receipt in &extras.requests {
                if seen.exists([principal, &receipt.request_id])? {
                    return Ok(Err(StoreError::RequestSeen));
                }
            }
            if let Some(source) = extras.values_from.first()
                && !db.prepare_cached("SELECT 1 FROM runs WHERE id = ?")?.exists([source.as_str()])?
            {
                return Ok(Err(StoreError::Fenced));
            }
            let conversation = conversation_of(append);
            if let Some(conversation) = &conversation
                && !has_room_in(db, principal, conversation)?
            {
                return Ok(Err(StoreError::Fenced));
            }
            let run = insert_run(db, &folder.owner, summary, conversation.as_ref())?;
            // A run can end in its first commit.
            if extras.outline.is_some() {
                update_run(db, run, summary)?;
            }
            run
        }
    };
    if summary.is_some() && folder.role == Role::Guest {
        mark_as_changed(db, run)?;
    }
    if let Some(usage) = usage {
        db.prepare_cached("UPDATE runs SET usage = ? WHERE no = ?")?.execute(params![usage.encode_to_vec(), run])?;
    }

    let mut insert = db.prepare_cached("INSERT INTO events (run, seq, record) VALUES (?,?,?)")?;
    for record in records {
        insert.execute(params![run, record.seq() as i64, record.encode_to_vec()])?;
    }
    if let Some(outline) = &extras.outline {
        let ended = records.last().map(|record| record.seq() as i64);
        db.prepare_cached("UPDATE runs SET outline = ?, ended_seq = ? WHERE no = ?")?.execute(params![
            outline.encode_to_vec(),
            ended,
            run
        ])?;
    }
    write_extras(db, run, principal, extras).map(Ok)
}

/// Whether a new run's place is free, and the run that it goes on from is still there.
fn has_room_in(db: &Transaction, principal: &str, run: &InConversation) -> rusqlite::Result<bool> {
    let sql = "SELECT NOT EXISTS (SELECT 1 FROM runs WHERE conversation = ?1 AND principal = ?2 AND place = ?3)
        AND (?4 IS NULL OR EXISTS (SELECT 1 FROM runs WHERE id = ?4))";
    let given = params![run.id, principal, run.place as i64, run.after.as_ref().map(RunId::as_str)];
    db.prepare_cached(sql)?.query_row(given, |row| row.get(0))
}

/// Returns the run's row number, `no`, by which the other tables refer to it.
fn insert_run(
    db: &Transaction,
    owner: &str,
    run: &proto::Run,
    conversation: Option<&InConversation>,
) -> rusqlite::Result<i64> {
    let mut insert = db.prepare_cached(
        "INSERT INTO runs (id, principal, owner, state, session, profile, config_hash, spawned_at, summary,
                           conversation, place, after_run, interrupts)
         VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)",
    )?;
    let no = insert.insert(params![
        run.run_id,
        run.principal,
        owner,
        run.state,
        run.session_id,
        run.profile,
        run.config_hash,
        spawn_of(run),
        run.encode_to_vec(),
        conversation.map(|of| &of.id),
        conversation.map(|of| of.place as i64),
        conversation.and_then(|of| of.after.as_ref()).map(RunId::as_str),
        conversation.map(|of| of.interrupts),
    ])?;
    for (key, value) in &run.labels {
        let sql = "INSERT INTO labels (key, value, id, principal, run) VALUES (?,?,?,?,?)";
        db.prepare_cached(sql)?.execute(params![key, value, run.run_id, run.principal, no])?;
    }
    Ok(no)
}

fn update_run(db: &Transaction, no: i64, run: &proto::Run) -> rusqlite::Result<()> {
    let mut update = db.prepare_cached(
        "UPDATE runs SET state = ?, outcome = ?, pending_approvals = ?, pending_questions = ?, ended_at = ?,
                         summary = ?, parked_reason = NULL
         WHERE no = ?",
    )?;
    update.execute(params![
        run.state,
        run.outcome,
        run.pending_approvals,
        run.pending_questions,
        end_of(run),
        run.encode_to_vec(),
        no
    ])?;
    Ok(())
}

/// The number is at least the time, so that it goes on rising after the run with the highest has been deleted.
fn mark_as_changed(db: &Transaction, run: i64) -> rusqlite::Result<()> {
    let sql = format!("UPDATE runs SET guest_change = max(?, ({LAST_CHANGE}) + 1) WHERE no = ?");
    db.prepare_cached(&sql)?.execute(params![nanoseconds_of(SystemTime::now().into()), run]).map(drop)
}

fn write_extras(db: &Transaction, run: i64, principal: &str, extras: &Extras) -> rusqlite::Result<()> {
    // Checking first avoids copying the whole config into SQLite for each run.
    if let Some(pin) = &extras.pin
        && !db.prepare_cached("SELECT 1 FROM pins WHERE hash = ?")?.exists([&pin.hash])?
    {
        db.execute("INSERT INTO pins (hash, content) VALUES (?,?)", params![pin.hash, &pin.content[..]])?;
    }
    if let Some(turns) = &extras.earlier_turns {
        let sql = "INSERT INTO earlier_turns (run, adds_to, turns) VALUES (?, (SELECT no FROM runs WHERE id = ?), ?)";
        db.prepare_cached(sql)?.execute(params![run, turns.adds_to.as_ref().map(RunId::as_str), turns.encoded])?;
    }
    for value in &extras.values {
        let sql = "INSERT OR IGNORE INTO large_values (run, key, value) VALUES (?,?,?)";
        db.prepare_cached(sql)?.execute(params![run, value.key, value.encoded])?;
    }
    for source in &extras.values_from {
        let sql = "INSERT OR IGNORE INTO large_values (run, key, value)
                   SELECT ?, key, value FROM large_values
                   WHERE run = (SELECT no FROM runs WHERE id = ?) AND key LIKE 'sha256:%'";
        db.prepare_cached(sql)?.execute(params![run, source.as_str()])?;
    }
    for Receipt { request_id, digest, thread_id, seq } in &extras.requests {
        let sql = "INSERT OR IGNORE INTO receipts (principal, request_id, run, digest, thread_id, seq)
                   VALUES (?,?,?,?,?,?)";
        db.prepare_cached(sql)?.execute(params![principal, request_id, run, digest, thread_id, *seq as i64])?;
    }
    for memory in &extras.memories {
        db.prepare_cached("INSERT INTO memories (principal, session, path, run, line) VALUES (?,?,?,?,?)")?
            .execute(params![principal, memory.session, memory.path, run, memory.line])?;
        db.prepare_cached(
            "DELETE FROM memories WHERE no IN (SELECT no FROM memories
             WHERE principal = ? AND session = ? AND path = ? ORDER BY no DESC LIMIT -1 OFFSET ?)",
        )?
        .execute(params![principal, memory.session, memory.path, MEMORY_LINES as i64])?;
    }
    Ok(())
}
