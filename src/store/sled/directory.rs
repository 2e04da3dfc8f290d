//! Opening a data directory, refusing one that has lost data, and syncing it.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::ledger::{self, Found, Ledger};
use crate::store::StoreError;

/// Fixed when the directory is created. Large, so that no page becomes a blob.
const SEGMENT_BYTES: usize = 8 << 20;

/// sled's resident memory reaches about this many times its `cache_capacity`.
const MEMORY_PER_CACHE_BYTE: u64 = 4;

/// A process that is just exiting can hold the lock a moment longer.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

/// Holds the format, then the number of commits (64 bits, big-endian).
const STAMP_KEY: &[u8] = b"m";

const RESTORE: &str = "Restore a backup into an empty directory with `unseen restore`";

#[derive(Clone)]
pub struct Directory {
    pub db: sled::Db,
    path: PathBuf,
}

impl Directory {
    pub fn open(path: &Path, format: u8, memory: u64) -> Result<(Self, Syncer), StoreError> {
        let failed = |error: sled::Error| StoreError::Failed(explain(path, &error));
        let io_failed = |error: io::Error| failed(error.into());

        std::fs::create_dir_all(path).map_err(io_failed)?;
        // Checked before sled opens the files, because its recovery rewrites them.
        let expected = match Ledger::read(path, format).map_err(io_failed)? {
            Found::Missing => 0,
            Found::Unreadable => return Err(lost(path, "its ledger is unreadable")),
            Found::OtherFormat(found) => return Err(newer(path, found, format)),
            Found::Ledger(ledger) => {
                check_length(path, &ledger)?;
                ledger.commits
            }
        };

        let db = open_sled(path, memory).map_err(failed)?;
        let commits = match unwinding(|| db.get(STAMP_KEY)).map_err(failed)?.as_deref() {
            Some([found, ..]) if *found != format => return Err(newer(path, (*found).into(), format)),
            Some([_, commits @ ..]) => commits.try_into().map_or(0, u64::from_be_bytes),
            _ => 0,
        };
        if commits < expected {
            return Err(lost(path, &format!("the database holds {commits} of {expected} commits")));
        }

        let directory = Self { db, path: path.to_owned() };
        let ledger = Ledger { format, commits, closed_bytes: 0 };
        let mut syncer = Syncer {
            db_file: File::open(path.join("db")).map_err(io_failed)?,
            ledger_file: ledger.create(path).map_err(io_failed)?,
            ledger,
        };
        syncer.sync(&directory.db).map_err(failed)?;
        sync_metadata(path).map_err(io_failed)?;
        Ok((directory, syncer))
    }

    pub fn file_bytes(&self) -> io::Result<u64> {
        Ok(std::fs::metadata(self.path.join("db"))?.len())
    }

    pub fn explain(&self, error: &sled::Error) -> String {
        explain(&self.path, error)
    }
}

/// Makes writes durable, and counts that it did.
pub struct Syncer {
    db_file: File,
    ledger_file: File,
    ledger: Ledger,
}

impl Syncer {
    pub fn sync(&mut self, db: &sled::Db) -> sled::Result<()> {
        self.ledger.commits += 1;
        db.insert(STAMP_KEY, [&[self.ledger.format][..], &self.ledger.commits.to_be_bytes()].concat())?;
        // On Linux `flush` ends in sync_file_range, which neither empties the
        // disk's cache nor records that the file has grown.
        db.flush()?;
        self.db_file.sync_data()?;
        Ok(self.ledger.overwrite(&mut self.ledger_file)?)
    }

    pub fn close(&mut self, db: &sled::Db) -> sled::Result<()> {
        self.sync(db)?;
        self.ledger.closed_bytes = self.db_file.metadata()?.len();
        self.ledger.overwrite(&mut self.ledger_file)?;
        Ok(self.ledger_file.sync_data()?)
    }
}

/// sled panics on some damaged files.
pub fn unwinding<T>(work: impl FnOnce() -> sled::Result<T>) -> sled::Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(sled::Error::ReportableBug("sled panicked".to_owned())))
}

fn open_sled(path: &Path, memory: u64) -> sled::Result<sled::Db> {
    let started = Instant::now();
    loop {
        let config = sled::Config::new()
            .path(path)
            .segment_size(SEGMENT_BYTES)
            .cache_capacity(memory / MEMORY_PER_CACHE_BYTE);
        match unwinding(|| config.open()) {
            Err(error) if is_locked(&error) && started.elapsed() < LOCK_PATIENCE => {
                std::thread::sleep(Duration::from_millis(20));
            }
            result => return result,
        }
    }
}

/// sled gives this error no kind of its own.
fn is_locked(error: &sled::Error) -> bool {
    matches!(error, sled::Error::Io(error) if error.to_string().contains("could not acquire lock"))
}

/// sled syncs neither the settings it cannot open without, nor the directory's own entry.
fn sync_metadata(path: &Path) -> io::Result<()> {
    File::open(path.join("conf"))?.sync_all()?;
    match File::open(path.join("..")) {
        // Whoever may not list the parent did not just create the directory in it.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
        parent => parent?.sync_all(),
    }
}

/// sled itself shortens its file only to a whole number of segments, and never to nothing.
fn check_length(path: &Path, ledger: &Ledger) -> Result<(), StoreError> {
    let bytes = match std::fs::metadata(path.join("db")) {
        Ok(metadata) => metadata.len(),
        Err(error) if error.kind() == ErrorKind::NotFound => 0,
        Err(error) => return Err(StoreError::Failed(explain(path, &error.into()))),
    };
    if bytes == 0 && ledger.commits > 0 {
        return Err(StoreError::Failed(format!(
            "the data directory {path:?} is damaged: the file `db` is empty or missing. {RESTORE}, \
             or remove this directory to start without data"
        )));
    }
    if bytes < ledger.closed_bytes && !bytes.is_multiple_of(SEGMENT_BYTES as u64) {
        let cause = format!("the file `db` was truncated from {} to {bytes} bytes", ledger.closed_bytes);
        return Err(lost(path, &cause));
    }
    Ok(())
}

fn lost(path: &Path, cause: &str) -> StoreError {
    StoreError::Failed(format!(
        "the data directory {path:?} is damaged and may have lost marks: {cause}. {RESTORE}, \
         or delete {:?} to try to go on with what is left",
        path.join(ledger::FILE_NAME)
    ))
}

fn newer(path: &Path, found: u64, format: u8) -> StoreError {
    StoreError::Failed(format!(
        "the data directory {path:?} was written by a newer version of unseen (format {found}; \
         this one reads format {format}). Run that version, or restore a backup that this one made"
    ))
}

/// The cause of `error`, and the way out.
fn explain(path: &Path, error: &sled::Error) -> String {
    let kind = if let sled::Error::Io(error) = error { Some(error.kind()) } else { None };
    match kind {
        _ if is_locked(error) => format!(
            "the data directory {path:?} is in use by another process. Stop that one, or give this \
             one its own --data-dir; processes can share data only through --store"
        ),
        Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge) => format!(
            "the disk that holds {path:?} is full ({error}). Free some space or enlarge the volume, \
             then start again"
        ),
        Some(ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) => format!(
            "the data directory {path:?} is read-only for this user ({error}). Make it and its files \
             writable, or choose another --data-dir"
        ),
        Some(ErrorKind::AlreadyExists | ErrorKind::NotADirectory) => {
            format!("{path:?} is not a directory. Choose another --data-dir")
        }
        Some(ErrorKind::UnexpectedEof) | None => {
            format!("the database in {path:?} is damaged ({error}). {RESTORE}")
        }
        Some(_) => {
            format!("cannot use the data directory {path:?} ({error}). Check the disk, then start again")
        }
    }
}
