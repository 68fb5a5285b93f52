//! Reading and changing the log of a project's one run, in whichever store its servers use. No server may be running.

use prost::Message;

use super::*;

/// The fields of `tenter.store.v1.Record` that tests look at or add.
#[derive(Clone, Message)]
pub struct Record {
    #[prost(message, required, tag = "1")]
    pub event: Event,
    #[prost(string, tag = "2")]
    pub key: String,
    #[prost(uint32, optional, tag = "16")]
    pub replayable_from_engine: Option<u32>,
    #[prost(bool, tag = "18")]
    pub ends_decision: bool,
}

pub fn decoded(log: &[Vec<u8>]) -> Vec<Record> {
    log.iter().map(|encoded| Record::decode(&encoded[..]).unwrap()).collect()
}

/// The same record under another key. In protobuf a field that comes again replaces the first, but that would look like
/// an unknown field, so the bytes are replaced in place.
pub fn with_key(record: &[u8], key: &str) -> Vec<u8> {
    let field = |key: &str| [&[0x12, u8::try_from(key.len()).unwrap()], key.as_bytes()].concat();
    let old = field(&Record::decode(record).unwrap().key);
    let at = record.windows(old.len()).rposition(|bytes| bytes == old).unwrap();
    [&record[..at], &field(key), &record[at + old.len()..]].concat()
}

impl Project {
    /// Each record as it is stored.
    pub fn stored_log(&self) -> Vec<Vec<u8>> {
        if let Some(url) = self.shared_database_url() {
            let rows = psql(&url, &["-c", "SELECT encode(record, 'hex') FROM tenter_events ORDER BY seq"]);
            return rows.lines().map(|row| hex::decode(row).unwrap()).collect();
        }
        let database = self.database();
        let mut select = database.prepare("SELECT record FROM events ORDER BY seq").unwrap();
        select.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    pub fn replace_log(&self, log: &[Vec<u8>]) {
        let url = self.shared_database_url();
        let (prefix, open, close) = if url.is_some() { ("tenter_", "'\\x", "'") } else { ("", "x'", "'") };
        let mut sql = format!("DELETE FROM {prefix}events;");
        for (record, seq) in log.iter().zip(1..) {
            let record = hex::encode(record);
            sql += &format!("INSERT INTO {prefix}events SELECT no, {seq}, {open}{record}{close} FROM {prefix}runs;");
        }
        match url {
            Some(url) => self.run_sql(&url, &format!("{sql} UPDATE tenter_runs SET last_seq = {}", log.len())),
            None => self.database().execute_batch(&sql).unwrap(),
        }
    }

    /// From a file, since an argument can hold only so much.
    pub fn run_sql(&self, url: &str, sql: &str) {
        self.write("statements.sql", sql);
        psql(url, &["-f", self.path("statements.sql").to_str().unwrap()]);
    }
}
