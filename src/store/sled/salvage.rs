//! Reading what is left of a stopped directory, damaged or not: sled's file, with the journal laid over it.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::backlog::Backlog;
use super::directory::read_stamp;
use super::faults::{explain, newer, of_read};
use super::ledger::{self, Found, Ledger};
use super::raw::{Log, Pages};
use super::sums::{self, Sums};
use super::{journal, layout};
use crate::store::{Commit, Committed, Expected, Key, Loaded, Losses, ScanPage, Store, StoreError, Version};

pub struct Salvage {
    path: PathBuf,
    pages: Pages,
    backlog: Backlog,
    sums: Sums,
    /// Then any record may lack its latest writes.
    has_lost_commits: bool,
}

impl Salvage {
    /// Changes nothing in `path`. Blocks.
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        let failed = |error: io::Error| StoreError::Failed(explain(path, &error.into()));
        // Without `db` there is still the journal.
        let file = match File::open(path.join("db")) {
            Err(_) if !path.join("db").exists() && path.join(ledger::FILE_NAME).exists() => {
                tempfile::tempfile()
            }
            opened => opened,
        };
        let file = file.map_err(failed)?;
        file.try_lock_shared().map_err(|error| failed(error.into()))?;
        let counted = match Ledger::read(path).map_err(failed)? {
            Found::Newer(found) => return Err(newer(path, found)),
            Found::Ledger(ledger) => ledger.commits,
            Found::Missing | Found::Unreadable => u64::MAX,
        };

        let log = Arc::new(Log::open(file, path).map_err(failed)?);
        let until = |position| {
            Self::of(
                path,
                Pages::read(&log, position).map_err(failed)?,
                journal::read(path).map_err(failed)?,
                counted,
            )
        };
        let all = until(u64::MAX)?;
        // If it was a crash that made the tear, what follows it does not fit, and nothing is missing before it.
        let is_whole = |salvage: &Self| {
            (0..sums::RANGES).all(|range| salvage.losses(range).is_ok_and(|found| found == Losses::default()))
        };
        Ok(all.pages.tear.map(until).transpose()?.filter(is_whole).unwrap_or(all))
    }

    fn of(
        path: &Path,
        pages: Pages,
        mut rounds: Vec<journal::Recovered>,
        counted: u64,
    ) -> Result<Self, StoreError> {
        let (in_sled, mut sums) = read_stamp(path, &pages)?;
        let (unbroken, last) = journal::keep_newer(&mut rounds, in_sled);
        let backlog = Backlog::default();
        for (key, patch) in rounds.into_iter().flat_map(|(_, round)| round.0) {
            // After a gap, only a patch that brings a whole record is sure to fit.
            if unbroken == last || patch.kept == 0 && patch.base.is_some() || backlog.get(key).is_some() {
                sums.add(key, patch.sum_change);
                backlog.add(key, patch);
            }
        }
        Ok(Self {
            path: path.to_owned(),
            pages,
            backlog,
            sums,
            has_lost_commits: unbroken < counted.max(last),
        })
    }

    fn losses(&self, range: usize) -> sled::Result<Losses> {
        let keys = sums::keys_in(range);
        let mut listing = layout::scan(&self.pages, keys.clone(), usize::MAX)?;
        listing.is_whole &= self.pages.is_sound;
        for (key, patch) in self.backlog.first(keys, usize::MAX).0 {
            match layout::version(&self.pages, key, Some(patch))? {
                version if version == Version::default() => listing.records.remove(&key),
                version => listing.records.insert(key, (layout::scanned(key, &[], 0), version)),
            };
        }
        let mut losses = sums::compare(&listing, self.sums.0.get(range).copied());
        if self.has_lost_commits {
            losses.in_doubt = (listing.records.len() as u64).max(u64::from(range == 0));
        }
        Ok(losses)
    }
}

#[async_trait::async_trait]
impl Store for Salvage {
    fn is_exclusive(&self) -> bool {
        true
    }

    async fn load(&self, key: Key, _: Option<Version>, room: usize) -> Result<Loaded, StoreError> {
        layout::read(&self.pages, key, self.backlog.get(key), room)
            .map_err(|error| of_read(&self.path, &error))
    }

    async fn commit(&self, _: Key, _: Option<Expected>, _: Commit) -> Result<Committed, StoreError> {
        Err(StoreError::Failed("a directory that is being salvaged takes no writes".to_owned()))
    }

    async fn scan(&self, _: &str, cursor: &str) -> Result<ScanPage, StoreError> {
        self.backlog.scan(&self.pages, cursor).map_err(|error| of_read(&self.path, &error))
    }

    async fn check(&self, range: usize) -> Result<Option<Losses>, StoreError> {
        self.losses(range).map(Some).map_err(|error| of_read(&self.path, &error))
    }

    async fn sweep_progress(&self, _: &str) -> Result<Vec<u8>, StoreError> {
        Ok(Vec::new())
    }

    async fn claim_sweep(&self, _: &str, _: Vec<u8>, _: Duration) -> Result<bool, StoreError> {
        Ok(false)
    }
}
