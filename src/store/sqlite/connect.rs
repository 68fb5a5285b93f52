//! Opens connections to a data folder's database. The first connection also creates or migrates it.

use std::path::Path;
use std::time::Duration;

use rusqlite::Connection;

use super::folder::{self, DATABASE, Folder, Role};
use super::migrate::{format_of, migrate};
use crate::run::RunId;
use crate::store::{FORMAT, StoreError, too_new};

/// Enough for all that one connection runs for a message of a conversation.
const CACHED_STATEMENTS: usize = 48;
/// How long a write waits for another process's write.
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// What the write-ahead log shrinks back to.
const WAL_BYTES: usize = 16 << 20;
/// The page cache of each connection. It is small: writes touch only the ends of the tables, and the OS caches the
/// rest.
const CACHE_KIB: usize = 400;

pub enum SetUp {
    Done(Folder, Connection),
    /// The database has an older format, and this many processes of an earlier release are using it.
    InUse(usize),
}

pub fn connect(database: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(database)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    connection.execute_batch(&format!(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = FAST;
         PRAGMA journal_size_limit = {WAL_BYTES}; PRAGMA cache_size = -{CACHE_KIB}"
    ))?;
    Ok(connection)
}

pub fn set_up(path: &Path, role: Role) -> Result<SetUp, StoreError> {
    let server_lock = folder::prepare(path, role)?;
    // An earlier release takes this lock too before it reads the format, so none can start during a migration.
    let _alone = folder::setup_lock(path)?;
    let mut connection = connect(&path.join(DATABASE))?;
    let format = format_of(&connection)?;
    if format > FORMAT {
        return Err(too_new(format));
    }
    if (1..FORMAT).contains(&format)
        && let users @ 1.. = folder::live_processes(path)?
    {
        return Ok(SetUp::InUse(users));
    }
    if format == 0 {
        // `auto_vacuum` can only be set before the first table exists. It lets deleted runs give their space back.
        connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
    }
    // Set at every start, since a restored backup is not in WAL mode.
    connection.execute_batch("PRAGMA journal_mode = WAL")?;
    if format < FORMAT {
        migrate(&mut connection, format)?;
    }
    let folder = Folder::enter(path, server_lock)?;
    drop_dead_holds(&connection, &folder)?;
    Ok(SetUp::Done(folder, connection))
}

fn drop_dead_holds(db: &Connection, folder: &Folder) -> rusqlite::Result<()> {
    let mut select = db.prepare("SELECT DISTINCT holder FROM holds")?;
    let holders: Vec<String> = select.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    for holder in holders.iter().filter(|holder| !folder.is_alive(holder)) {
        db.execute("DELETE FROM holds WHERE holder = ?", [holder])?;
    }
    Ok(())
}

/// Ids as one parameter, for `json_each`.
pub fn json_list(runs: &[RunId]) -> String {
    serde_json::Value::from_iter(runs.iter().map(RunId::as_str)).to_string()
}
