//! Opening a data directory, refusing one that has lost data, and syncing it.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::backlog::Lap;
use super::faults::{emptied, explain, is_locked, lost, newer, unwinding};
use super::journal::Journal;
use super::layout;
use super::ledger::{Found, Ledger};
use crate::store::StoreError;

/// Fixed when the directory is created. Large, so that no page becomes a blob.
const SEGMENT_BYTES: usize = 8 << 20;

/// sled's resident memory reaches about this many times its `cache_capacity`.
const MEMORY_PER_CACHE_BYTE: u64 = 4;

/// A process that is just exiting can hold the lock a moment longer.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

/// Holds the format, then the number of the last commit that sled has (64 bits, big-endian).
const STAMP_KEY: &[u8] = b"m";

#[derive(Clone)]
pub struct Directory {
    pub db: sled::Db,
    db_file: Arc<File>,
    path: PathBuf,
    format: u8,
}

impl Directory {
    pub fn open(path: &Path, format: u8, memory: u64) -> Result<(Self, Syncer), StoreError> {
        let failed = |error: sled::Error| StoreError::Failed(explain(path, &error));
        let io_failed = |error: io::Error| failed(error.into());

        std::fs::create_dir_all(path).map_err(io_failed)?;
        // Checked before sled opens the files, because its recovery rewrites them.
        let counted = match Ledger::read(path, format).map_err(io_failed)? {
            Found::Missing => None,
            Found::Unreadable => return Err(lost(path, "its ledger is unreadable")),
            Found::OtherFormat(found) => return Err(newer(path, found, format)),
            Found::Ledger(ledger) => {
                check_length(path, &ledger)?;
                Some(ledger.commits)
            }
        };

        let db = open_sled(path, memory).map_err(failed)?;
        let in_sled = match unwinding(|| db.get(STAMP_KEY)).map_err(failed)?.as_deref() {
            Some([found, ..]) if *found != format => return Err(newer(path, (*found).into(), format)),
            Some([_, commits @ ..]) => commits.try_into().map_or(0, u64::from_be_bytes),
            _ => 0,
        };
        // Only now, since sled's lock guards the journal too.
        let (mut journal, mut laps) = Journal::open(path).map_err(io_failed)?;
        laps.retain(|(commits, _)| *commits.end() > in_sled);
        let unbroken = laps.iter().fold(in_sled, |reached, (commits, _)| {
            if commits.contains(&reached.saturating_add(1)) { *commits.end() } else { reached }
        });
        let last = laps.last().map_or(in_sled, |(commits, _)| *commits.end());
        if let Some(expected) = counted.map(|counted| counted.max(last)).filter(|&all| all > unbroken) {
            return Err(lost(path, &format!("it holds only the first {unbroken} of {expected} commits")));
        }

        let db_file = Arc::new(File::open(path.join("db")).map_err(io_failed)?);
        let directory = Self { db, db_file, path: path.to_owned(), format };
        // A start is a commit too, so that no directory that was ever used passes for a new one.
        let ledger = Ledger { format, commits: last.saturating_add(1), closed_bytes: 0 };
        unwinding(|| directory.checkpoint(laps.iter().map(|(_, lap)| lap), ledger.commits))
            .map_err(failed)?;
        journal.clear().map_err(io_failed)?;
        sync_metadata(path).map_err(io_failed)?;
        let ledger_file = ledger.create(path).map_err(io_failed)?;
        let syncer = Syncer { journal, db_file: directory.db_file.clone(), ledger_file, ledger };
        Ok((directory, syncer))
    }

    /// Brings `laps` into sled, durably. They end with commit number `commits`.
    pub fn checkpoint<'a>(&self, laps: impl IntoIterator<Item = &'a Lap>, commits: u64) -> sled::Result<()> {
        for (key, patch) in laps.into_iter().flat_map(|lap| &lap.0) {
            layout::write(&self.db, *key, patch)?;
        }
        // Last, because what sled recovers is always a start of what it was given.
        self.db.insert(STAMP_KEY, [&[self.format][..], &commits.to_be_bytes()].concat())?;
        // On Linux `flush` ends in sync_file_range, which neither empties the
        // disk's cache nor records that the file has grown.
        self.db.flush()?;
        Ok(self.db_file.sync_data()?)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn file_bytes(&self) -> io::Result<u64> {
        Ok(self.db_file.metadata()?.len())
    }
}

/// Makes writes durable, and counts that it did.
pub struct Syncer {
    pub journal: Journal,
    db_file: Arc<File>,
    ledger_file: File,
    ledger: Ledger,
}

impl Syncer {
    pub fn commits(&self) -> u64 {
        self.ledger.commits
    }

    pub fn sync(&mut self) -> io::Result<()> {
        self.ledger.commits = self.ledger.commits.saturating_add(1);
        self.journal.sync(self.ledger.commits)?;
        self.ledger.overwrite(&self.ledger_file)
    }

    /// For when sled has everything, durably.
    pub fn close(&mut self) -> io::Result<()> {
        self.journal.clear()?;
        self.ledger.closed_bytes = self.db_file.metadata()?.len();
        self.ledger.overwrite(&self.ledger_file)?;
        self.ledger_file.sync_data()
    }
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
    if bytes == 0 {
        return Err(emptied(path));
    }
    if bytes < ledger.closed_bytes && !bytes.is_multiple_of(SEGMENT_BYTES as u64) {
        let cause = format!("the file `db` was truncated from {} to {bytes} bytes", ledger.closed_bytes);
        return Err(lost(path, &cause));
    }
    Ok(())
}
