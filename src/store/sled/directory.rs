//! Opening a data directory, refusing one that has lost data, and syncing it.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::backlog::Lap;
use super::database::{Database, Locked, SEGMENT_BYTES};
use super::faults::{emptied, explain, lost, newer, unwinding};
use super::journal::Journal;
use super::layout;
use super::ledger::{Found, Ledger};
use crate::store::StoreError;

/// Holds the format, then the number of the last commit that sled has (64 bits, big-endian).
const STAMP_KEY: &[u8] = b"m";

#[derive(Clone)]
pub struct Directory {
    pub database: Database,
    path: PathBuf,
    format: u8,
}

impl Directory {
    pub fn open(path: &Path, format: u8, memory: u64) -> Result<(Self, Syncer), StoreError> {
        let failed = |error: sled::Error| StoreError::Failed(explain(path, &error));
        let io_failed = |error: io::Error| failed(error.into());

        std::fs::create_dir_all(path).map_err(io_failed)?;
        let locked = Locked::new(path).map_err(io_failed)?;
        // Checked before sled opens the files, because its recovery rewrites them.
        let counted = match Ledger::read(path, format).map_err(io_failed)? {
            Found::Missing => None,
            Found::Unreadable => return Err(lost(path, "its ledger is unreadable")),
            Found::OtherFormat(found) => return Err(newer(path, found, format)),
            Found::Ledger(ledger) => {
                check_length(path, locked.file_bytes().map_err(io_failed)?, &ledger)?;
                // From here on the length can change, even if this start gets no further.
                Ledger { closed_bytes: 0, ..ledger }.create(path).map_err(io_failed)?;
                Some(ledger.commits)
            }
        };

        let database = locked.open(memory).map_err(failed)?;
        let in_sled = match unwinding(|| database.db.get(STAMP_KEY)).map_err(failed)?.as_deref() {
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

        let directory = Self { database: database.clone(), path: path.to_owned(), format };
        // A start is a commit too, so that no directory that was ever used passes for a new one.
        let ledger = Ledger { format, commits: last.saturating_add(1), closed_bytes: 0 };
        unwinding(|| directory.checkpoint(laps.iter().map(|(_, lap)| lap), ledger.commits))
            .map_err(failed)?;
        journal.clear().map_err(io_failed)?;
        let ledger_file = ledger.create(path).map_err(io_failed)?;
        Ok((directory, Syncer { journal, database, ledger_file, ledger }))
    }

    /// Brings `laps` into sled, durably. They end with commit number `commits`.
    pub fn checkpoint<'a>(&self, laps: impl IntoIterator<Item = &'a Lap>, commits: u64) -> sled::Result<()> {
        let database = &self.database;
        for (key, patch) in laps.into_iter().flat_map(|lap| &lap.0) {
            layout::write(&database.db, *key, patch)?;
        }
        // Before the stamp, which a disk might otherwise keep without them. sled's
        // recovery passes over a hole in any but its newest segments.
        database.sync()?;
        database.db.insert(STAMP_KEY, [&[self.format][..], &commits.to_be_bytes()].concat())?;
        database.sync()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// Makes writes durable, and counts that it did.
pub struct Syncer {
    pub journal: Journal,
    database: Database,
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
    pub fn close(&mut self) -> sled::Result<()> {
        self.journal.clear()?;
        self.ledger.closed_bytes = self.database.file_bytes()?;
        // sled goes on compacting, so the file may have grown since it was synced.
        self.database.sync()?;
        self.ledger.overwrite(&self.ledger_file)?;
        Ok(self.ledger_file.sync_data()?)
    }
}

/// sled itself shortens its file only to a whole number of segments, and never to nothing.
fn check_length(path: &Path, bytes: u64, ledger: &Ledger) -> Result<(), StoreError> {
    if bytes == 0 {
        return Err(emptied(path));
    }
    if bytes < ledger.closed_bytes && !bytes.is_multiple_of(SEGMENT_BYTES as u64) {
        let cause = format!("the file `db` was truncated from {} to {bytes} bytes", ledger.closed_bytes);
        return Err(lost(path, &cause));
    }
    Ok(())
}
