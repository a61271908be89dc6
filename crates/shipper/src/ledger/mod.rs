//! A mirror's SQLite file: an audit trail of transfers, a cache of what the destination holds, and the record of
//! what is not shipped or was lost.
//!
//! Nothing in it is needed to ship correctly, so a failure to write it is logged and shipping goes on.

mod hand_over;
mod view;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use archive::disk::{self, Lock};
use archive::{Error, ErrorKind, Version};
use chrono::{DateTime, Utc};
use incidents::{Incident, Kind};
use rusqlite::{Connection, ErrorCode, Params, params};

pub(crate) use self::hand_over::hand_over;
pub use self::view::{LedgerView, Transfer};
use crate::fingerprint::Fingerprint;
use crate::health::Health;
use crate::records::Known;
use crate::source::{FileId, Stamp};
use crate::unshipped::{FileKey, Hold, Pending};

const FORMAT_VERSION: i64 = 2;
/// The application id is this plus the version, so that a flipped bit does not pass for a newer one.
const APPLICATION_ID_BASE: i64 = 0x4857_0000;
const DIR: &str = "ledger";
const REQUEST_EXTENSION: &str = "ship-now";
/// About 150 MB.
const KEPT_TRANSFERS: i64 = 1_000_000;
/// The tables that each version of the format adds to the one before.
const SCHEMAS: [&str; FORMAT_VERSION as usize] = [SCHEMA_1, SCHEMA_2];
const SCHEMA_1: &str = "
    CREATE TABLE mirror (since_ms INTEGER NOT NULL, health TEXT);
    CREATE TABLE objects (
        key TEXT PRIMARY KEY, version TEXT NOT NULL,
        len INTEGER NOT NULL, whole_crc INTEGER NOT NULL, edges_crc INTEGER NOT NULL,
        source_id INTEGER, source_changed_ns INTEGER, source_len INTEGER, is_settled INTEGER NOT NULL
    ) WITHOUT ROWID;
    CREATE TABLE unfinished (key TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE transfers (
        id INTEGER PRIMARY KEY, time_ms INTEGER NOT NULL, key TEXT NOT NULL, action TEXT NOT NULL,
        len INTEGER NOT NULL, sent INTEGER NOT NULL, detail TEXT NOT NULL
    );";
const SCHEMA_2: &str = "
    CREATE TABLE unshipped (
        unit_hash INTEGER NOT NULL, source_id INTEGER NOT NULL, path TEXT NOT NULL, key TEXT,
        source_changed_ns INTEGER NOT NULL, source_len INTEGER NOT NULL, seen_len INTEGER NOT NULL,
        PRIMARY KEY (unit_hash, source_id)
    ) WITHOUT ROWID;
    CREATE TABLE losses (id TEXT PRIMARY KEY, incident TEXT NOT NULL) WITHOUT ROWID;";
const REMOVE_LOSS: &str = "DELETE FROM losses WHERE id = ?";

pub(crate) struct Ledger {
    connection: Mutex<Connection>,
    path: PathBuf,
    has_warned: AtomicBool,
    _lock: Lock,
}

/// What was done to a key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    /// Written for the first time.
    New,
    /// Extended.
    Append,
    /// Written under its final name, from its in-progress twin and the rest.
    Finish,
    /// Written anew, because its source was cut short or replaced.
    Replace,
    /// Its bytes were copied under the dot folder.
    SetAside,
    /// An in-progress name was deleted or emptied.
    Retire,
    /// Found in the destination with no record, and read back.
    Adopt,
    /// An attempt failed.
    Fail,
}

impl Action {
    fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Append => "append",
            Self::Finish => "finish",
            Self::Replace => "replace",
            Self::SetAside => "set-aside",
            Self::Retire => "retire",
            Self::Adopt => "adopt",
            Self::Fail => "fail",
        }
    }
}

impl Ledger {
    /// Opens the ledger of one source and destination. A damaged one is set aside.
    pub fn open(data_dir: &Path, name: &str, job: &str) -> Result<Self, Error> {
        let lock = Lock::acquire(data_dir, name, job)?;
        let path = data_dir.join(DIR).join(format!("{name}.sqlite"));
        let io_failed = |cause| Error::io(format_args!("use {}", path.display()), &cause);
        let create =
            || disk::create_dir(&data_dir.join(DIR)).and_then(|()| disk::private_file().open(&path)).map_err(io_failed);
        create()?;
        let (connection, version) = match connect(&path) {
            Err(cause) if is_damage(&cause) => {
                disk::set_aside(
                    &path,
                    "its record of transfers is lost, and the rest is rebuilt from the destination",
                )?;
                for side_file in ["sqlite-wal", "sqlite-shm"] {
                    std::fs::remove_file(path.with_extension(side_file)).ok();
                }
                create()?;
                connect(&path)
            }
            connected => connected,
        }
        .map_err(|cause| unusable(&path, &cause))?;
        check_version(&path, version)?;
        Ok(Self { connection: Mutex::new(connection), path, has_warned: AtomicBool::new(false), _lock: lock })
    }

    /// When this source was first mirrored to this destination.
    pub fn since(&self) -> SystemTime {
        self.with(since).unwrap_or_else(SystemTime::now)
    }

    pub fn has_reported(&self) -> bool {
        self.with(|db| db.query_row("SELECT health IS NOT NULL FROM mirror", [], |row| row.get(0))).unwrap_or(false)
    }

    pub fn known(&self) -> HashMap<String, Known> {
        self.with(known).unwrap_or_default()
    }

    pub fn remember(&self, key: &str, known: &Known) {
        let Fingerprint { len, whole, edges } = known.fingerprint;
        let [len, whole, edges] = [len, whole, edges].map(u64::cast_signed);
        let source = known.source;
        let (id, changed) = (source.map(|stamp| stamp.id.0.cast_signed()), source.map(|stamp| stamp.changed_ns));
        self.execute(
            "REPLACE INTO objects VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                key,
                known.version.0,
                len,
                whole,
                edges,
                id,
                changed,
                source.map(|stamp| stamp.len.cast_signed()),
                known.is_settled
            ],
        );
    }

    pub fn forget(&self, key: &str) {
        self.execute("DELETE FROM objects WHERE key = ?", [key]);
    }

    pub fn log(&self, key: &str, action: Action, len: u64, sent: u64, detail: &str) {
        self.execute(
            "INSERT INTO transfers VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            params![Utc::now().timestamp_millis(), key, action.name(), len.cast_signed(), sent.cast_signed(), detail],
        );
    }

    /// Notes a write before it begins, so that its leavings can be discarded after a crash.
    pub fn begin_write(&self, key: &str) {
        self.execute("REPLACE INTO unfinished VALUES (?)", [key]);
    }

    pub fn end_write(&self, key: &str) {
        self.execute("DELETE FROM unfinished WHERE key = ?", [key]);
    }

    pub fn unfinished_writes(&self) -> Vec<String> {
        let read =
            |db: &Connection| db.prepare("SELECT key FROM unfinished")?.query_map([], |row| row.get(0))?.collect();
        self.with(read).unwrap_or_default()
    }

    pub fn unshipped(&self) -> HashMap<FileKey, Pending> {
        self.with(unshipped).unwrap_or_default()
    }

    /// Writes the files that are given, and deletes those with `None`.
    pub fn update_unshipped(&self, changes: &[(FileKey, Option<Pending>)]) {
        if changes.is_empty() {
            return;
        }
        self.with(|db| {
            let transaction = db.unchecked_transaction()?;
            for (file, pending) in changes {
                let [unit, id] = [file.unit, file.id.0].map(u64::cast_signed);
                match pending {
                    Some(Pending { path, key, stamp, len, .. }) => {
                        db.prepare_cached("REPLACE INTO unshipped VALUES (?, ?, ?, ?, ?, ?, ?)")?.execute(params![
                            unit,
                            id,
                            path,
                            key,
                            stamp.changed_ns,
                            stamp.len.cast_signed(),
                            len.cast_signed()
                        ])?
                    }
                    None => db
                        .prepare_cached("DELETE FROM unshipped WHERE unit_hash = ? AND source_id = ?")?
                        .execute([unit, id])?,
                };
            }
            transaction.commit()
        });
    }

    /// Returns `None` if the ledger cannot be read.
    pub fn losses(&self) -> Option<Vec<Incident>> {
        self.with(losses)
    }

    /// Returns whether the ledger has taken it.
    pub fn save_loss(&self, incident: &Incident) -> bool {
        let text = serde_json::to_string(incident).unwrap_or_default();
        self.with(|db| db.execute("REPLACE INTO losses VALUES (?, ?)", [&incident.id, &text])).is_some()
    }

    pub fn remove_loss(&self, id: &str) {
        self.execute(REMOVE_LOSS, [id]);
    }

    pub fn report(&self, health: &Health) {
        self.execute("UPDATE mirror SET health = ?", [serde_json::to_string(health).unwrap_or_default()]);
        self.execute("DELETE FROM transfers WHERE id <= (SELECT max(id) FROM transfers) - ?", [KEPT_TRANSFERS]);
    }

    /// Whether [`LedgerView::ask_to_ship_now`] was called since the last time.
    pub fn take_request(&self) -> bool {
        std::fs::remove_file(self.path.with_extension(REQUEST_EXTENSION)).is_ok()
    }

    pub fn has_request(&self) -> bool {
        self.path.with_extension(REQUEST_EXTENSION).exists()
    }

    fn execute(&self, sql: &str, values: impl Params) {
        self.with(|db| db.prepare_cached(sql)?.execute(values));
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Option<T> {
        let outcome = work(&self.connection.lock().unwrap_or_else(PoisonError::into_inner));
        if let Err(cause) = &outcome
            && !self.has_warned.swap(true, Ordering::Relaxed)
        {
            tracing::warn!("{}; shipping goes on without it", unusable(&self.path, cause));
        }
        outcome.ok()
    }
}

/// Returns the format version too. A newer file is left untouched.
fn connect(path: &Path) -> rusqlite::Result<(Connection, i64)> {
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(1))?;
    let version = format_version(&connection)?;
    if version > FORMAT_VERSION {
        return Ok((connection, version));
    }
    let verdict: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    let tables: Vec<String> = connection
        .prepare("SELECT sql FROM sqlite_schema")?
        .query_map([], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    let (present, to_add) = SCHEMAS.split_at(usize::try_from(version).unwrap_or_default());
    if verdict != "ok" || !tables.iter().all(|table| present.iter().any(|schema| schema.contains(table))) {
        let code = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT);
        return Err(rusqlite::Error::SqliteFailure(code, Some(verdict.replace('\n', " "))));
    }
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")?;
    if !to_add.is_empty() {
        let setup = connection.transaction()?;
        to_add.iter().try_for_each(|schema| setup.execute_batch(schema))?;
        if present.is_empty() {
            setup.execute("INSERT INTO mirror VALUES (?, NULL)", [Utc::now().timestamp_millis()])?;
        }
        setup.pragma_update(None, "user_version", FORMAT_VERSION)?;
        setup.pragma_update(None, "application_id", APPLICATION_ID_BASE + FORMAT_VERSION)?;
        setup.commit()?;
    }
    Ok((connection, FORMAT_VERSION))
}

fn known(connection: &Connection) -> rusqlite::Result<HashMap<String, Known>> {
    let known = |row: &rusqlite::Row| {
        let unsigned = |index| row.get::<_, i64>(index).map(i64::cast_unsigned);
        let fingerprint = Fingerprint { len: unsigned(2)?, whole: unsigned(3)?, edges: unsigned(4)? };
        let stamp =
            || Some(Stamp { id: FileId(unsigned(5).ok()?), changed_ns: row.get(6).ok()?, len: unsigned(7).ok()? });
        let known = Known {
            version: Version(row.get(1)?),
            fingerprint,
            source: stamp(),
            is_settled: row.get(8)?,
            proven_at: None,
        };
        Ok((row.get(0)?, known))
    };
    connection.prepare("SELECT * FROM objects")?.query_map([], known)?.collect()
}

fn unshipped(connection: &Connection) -> rusqlite::Result<HashMap<FileKey, Pending>> {
    let file = |row: &rusqlite::Row| {
        let unsigned = |index| row.get::<_, i64>(index).map(i64::cast_unsigned);
        let file = FileKey { unit: unsigned(0)?, id: FileId(unsigned(1)?) };
        let stamp = Stamp { id: file.id, changed_ns: row.get(4)?, len: unsigned(5)? };
        Ok((
            file,
            Pending {
                path: row.get(2)?,
                key: row.get(3)?,
                stamp,
                len: unsigned(6)?,
                hold: Hold::NotAsked,
                archived_len: 0,
            },
        ))
    };
    connection.prepare("SELECT * FROM unshipped")?.query_map([], file)?.collect()
}

/// The oldest first. A row that is damaged still counts as a loss.
fn losses(connection: &Connection) -> rusqlite::Result<Vec<Incident>> {
    let loss = |row: &rusqlite::Row| {
        let text = row.get::<_, String>(1).unwrap_or_default();
        let incident = serde_json::from_str(&text).unwrap_or_else(|_| {
            let summary = "logs were lost, and the ledger's record of that is damaged";
            Incident::new(Kind::LostLogs, "a ledger", "", summary, time(0))
        });
        Ok(Incident { id: row.get(0)?, ..incident })
    };
    let mut query = connection.prepare("SELECT id, incident FROM losses")?;
    let mut incidents: Vec<Incident> = query.query_map([], loss)?.collect::<Result<_, _>>()?;
    incidents.sort_by_key(|incident| incident.noticed_at);
    Ok(incidents)
}

fn since(connection: &Connection) -> rusqlite::Result<SystemTime> {
    connection.query_row("SELECT since_ms FROM mirror", [], |row| Ok(time(row.get(0)?).into()))
}

fn format_version(connection: &Connection) -> rusqlite::Result<i64> {
    let [version, id] =
        ["user_version", "application_id"].map(|name| connection.pragma_query_value(None, name, |row| row.get(0)));
    let by_id = id? - APPLICATION_ID_BASE;
    if (1..=FORMAT_VERSION).contains(&by_id) { Ok(by_id) } else { version }
}

fn check_version(path: &Path, version: i64) -> Result<(), Error> {
    if version > FORMAT_VERSION {
        return Err(unusable(
            path,
            &format_args!("it has format {version}, from a newer howdah; upgrade, or choose another --data"),
        ));
    }
    Ok(())
}

fn is_damage(cause: &rusqlite::Error) -> bool {
    // With no code, a value has the wrong type. The file has just been opened for writing, so only its header can forbid that.
    use ErrorCode::{DatabaseCorrupt, NotADatabase, ReadOnly, Unknown};
    matches!(cause.sqlite_error_code(), None | Some(DatabaseCorrupt | NotADatabase | ReadOnly | Unknown))
}

fn unusable(path: &Path, cause: &dyn std::fmt::Display) -> Error {
    Error::new(ErrorKind::Refused, format!("cannot use the ledger {}: {cause}", path.display()))
}

fn time(unix_ms: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_millis(unix_ms).unwrap_or_default()
}
