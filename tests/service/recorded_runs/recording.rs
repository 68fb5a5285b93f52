//! A run as a build stored it, with what lay on disk around it, and the way back to any moment of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use prost::Message;
use serde::{Deserialize, Serialize};

use crate::support::*;

/// Texts by path.
pub type Files = BTreeMap<String, String>;

/// `recording.json`, which lies beside the run's `tenter.db`.
#[derive(Default, Serialize, Deserialize)]
pub struct Recording {
    /// The body of each request that the model got, but for those of an agent that is never answered.
    pub requests: Vec<Json>,
    /// The user's folder and the threads' copies at each of those requests, and then after the run.
    pub files: Vec<Files>,
    /// `trees.git`, in hex.
    pub trees: Files,
}

impl Record {
    /// Whether it begins one of a recording's `requests`.
    pub fn is_request(&self) -> bool {
        matches!(self.event.kind, Some(Kind::LlmCall(_))) && !self.event.path.ends_with(super::scenarios::HELD)
    }
}

pub fn folder_of(format: &str, scenario: &str) -> PathBuf {
    repository().join("tests/stores").join(format).join("runs").join(scenario)
}

/// The files below each of `folders`, by their path from `top`.
pub fn files_in(top: &Path, folders: &[&str], written: fn(Vec<u8>) -> String) -> Files {
    let entries = folders.iter().flat_map(|folder| walkdir::WalkDir::new(top.join(folder))).flatten();
    let named = |entry: walkdir::DirEntry| {
        let path = entry.path().strip_prefix(top).unwrap().display().to_string();
        Some((path, written(std::fs::read(entry.path()).ok()?)))
    };
    entries.filter_map(named).collect()
}

pub fn as_text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

pub fn records_in(database: &Path) -> Vec<Record> {
    let database = rusqlite::Connection::open(database).unwrap();
    let mut select = database.prepare("SELECT record FROM events ORDER BY seq").unwrap();
    let encoded = select.query_map([], |row| row.get::<_, Vec<u8>>(0)).unwrap();
    encoded.map(|bytes| Record::decode(&bytes.unwrap()[..]).unwrap()).collect()
}

/// Each length that the log could have had at a crash. The records of one decision have the same time, and a commit
/// never parts them.
pub fn cuts_of(log: &[Record]) -> Vec<usize> {
    (1..log.len()).filter(|kept| log[kept - 1].event.time != log[*kept].event.time).collect()
}

impl Recording {
    pub fn read(folder: &Path) -> Self {
        serde_json::from_slice(&std::fs::read(folder.join("recording.json")).unwrap()).unwrap()
    }

    /// Files change only between model calls. So they are as at the last request, until a tool or a merge has begun.
    fn files_after(&self, kept: &[Record]) -> Files {
        let requests = kept.iter().filter(|record| record.is_request()).count();
        let mut moved_on = false;
        let mut is_verifying = false;
        for record in kept {
            match record.event.kind {
                _ if record.is_request() => moved_on = false,
                Some(Kind::Verifying(_)) => is_verifying = true,
                Some(Kind::Verified(_)) => is_verifying = false,
                // A check runs on a copy of its own.
                Some(Kind::ToolDispatched(_)) => moved_on |= !is_verifying,
                Some(Kind::ChangeSettled(_)) => moved_on = true,
                _ => {}
            }
        }
        let mut files = self.files[requests.saturating_sub(1)].clone();
        if moved_on {
            files.extend(self.files[requests].clone());
        }
        files
    }

    /// Makes `project` what it was when its log was `kept`.
    pub fn restore(&self, folder: &Path, kept: &[Record], project: &Project) {
        project.write(".tenter/tenter.db", std::fs::read(folder.join("tenter.db")).unwrap());
        let database = rusqlite::Connection::open(project.path(".tenter/tenter.db")).unwrap();
        database.execute("DELETE FROM events WHERE seq > ?", [kept.len() as i64]).unwrap();
        database.execute_batch("UPDATE runs SET state = 2, ended_at = NULL; DELETE FROM memories").unwrap();
        if let Some(url) = project.shared_database() {
            project.run_sql(&url, &as_postgres_dump(&database));
        }
        for (path, content) in &self.trees {
            // It names the files that a thread ended with, which at this cut it may not have.
            if !path.contains("refs/threads") {
                project.write(path, hex::decode(content).unwrap());
            }
        }
        if !self.trees.is_empty() {
            std::fs::create_dir_all(project.path(".tenter/trees.git/refs")).unwrap();
        }
        for (path, content) in self.files_after(kept) {
            project.write(&path, content);
        }
    }
}

/// The same rows, in the tables that the release made on PostgreSQL. Both stores hold the same bytes for a record.
fn as_postgres_dump(database: &rusqlite::Connection) -> String {
    let mut dump = std::fs::read_to_string(repository().join("tests/stores/v1/postgres.sql")).unwrap();
    dump +=
        "SET search_path = public; TRUNCATE tenter_replicas, tenter_runs, tenter_events, tenter_labels, tenter_values,
        tenter_pins, tenter_receipts, tenter_memories;";
    let inserts = [
        "SELECT format('tenter_runs (no, id, principal, last_seq, state, session, pending_approvals, summary)
            OVERRIDING SYSTEM VALUE VALUES (%d, %Q, %Q, %d, %d, %Q, 0, ''\\x%s'')',
            no, id, principal, (SELECT max(seq) FROM events), state, session, hex(summary)) FROM runs",
        "SELECT format('tenter_events VALUES (%d, %d, ''\\x%s'')', run, seq, hex(record)) FROM events",
        "SELECT format('tenter_values VALUES (%d, %Q, ''\\x%s'')', run, key, hex(value)) FROM large_values",
        "SELECT format('tenter_pins VALUES (%Q, ''\\x%s'')', hash, hex(content)) FROM pins",
    ];
    for select in inserts {
        for row in database.prepare(select).unwrap().query_map([], |row| row.get::<_, String>(0)).unwrap() {
            dump += &format!("INSERT INTO {};\n", row.unwrap());
        }
    }
    dump
}
