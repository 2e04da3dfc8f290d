//! The default store: sled in a local directory, owned by one process.
//!
//! A write is durable once it is in the journal. It then waits in the backlog, for
//! about a second, until a checkpoint brings it into sled.

mod backlog;
mod checkpointer;
mod committer;
mod database;
mod directory;
mod faults;
mod journal;
mod layout;
mod ledger;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::{Change, Cursor, Key, Loaded, Position, ScanPage, Store, StoreError, Version};
use backlog::Backlog;
use committer::Committer;
use directory::Directory;

const SCAN_PAGE: usize = 256;

/// When a write is answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Durability {
    /// Once it is on disk: it survives a crash and a power cut
    Sync,
    /// At once: a crash loses up to the last 100 ms, plus the time of one sync
    Buffered,
}

pub struct SledStore {
    directory: Directory,
    backlog: Arc<Backlog>,
    committer: Committer,
}

impl SledStore {
    /// Opens or creates the store in `path`, for data of version `format`. Blocks.
    ///
    /// `memory` is what sled may keep resident.
    pub fn open(path: &Path, format: u8, durability: Durability, memory: u64) -> Result<Self, StoreError> {
        let (directory, syncer) = Directory::open(path, format, memory)?;
        let backlog = Arc::default();
        let committer = Committer::start(&directory, syncer, &backlog, durability)?;
        Ok(Self { directory, backlog, committer })
    }

    /// Reads may wait for the disk, so they leave the async threads.
    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&sled::Db) -> sled::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.committer.check()?;
        let db = self.directory.database.db.clone();
        let result = tokio::task::spawn_blocking(move || read(&db)).await;
        let result = result.unwrap_or_else(|panic| Err(sled::Error::ReportableBug(panic.to_string())));
        result.map_err(|error| {
            let cause = faults::explain(self.directory.path(), &error);
            tracing::error!("{cause}");
            StoreError::Unavailable(cause)
        })
    }
}

#[async_trait::async_trait]
impl Store for SledStore {
    fn is_shared(&self) -> bool {
        false
    }

    async fn load(&self, key: Key, _: Option<Version>) -> Result<Loaded, StoreError> {
        let patch = self.backlog.get(key);
        Ok(match self.read(move |db| layout::read(db, key, patch)).await? {
            Some((hot, cold)) => Loaded::Whole { version: Version::default(), hot, cold },
            None => Loaded::Absent,
        })
    }

    async fn commit(
        &self,
        key: Key,
        _: Option<Version>,
        change: Change,
    ) -> Result<Option<Version>, StoreError> {
        self.committer.commit(key, change).await?;
        Ok(Some(Version::default()))
    }

    async fn scan(&self, from: Cursor) -> Result<ScanPage, StoreError> {
        let after = if let Position::Sled(key) = from.0 { Some(key) } else { None };
        let newer = self.backlog.scan(after, SCAN_PAGE);
        let page = self.read(move |db| {
            let mut all = layout::scan(db, after, SCAN_PAGE)?;
            all.extend(newer.into_iter().map(|(key, hot)| (key, (!hot.is_empty()).then(|| hot.to_vec()))));
            Ok(all.into_iter().take(SCAN_PAGE).collect::<Vec<_>>())
        });
        let page = page.await?;
        let next = page.last().map(|&(key, _)| Cursor(Position::Sled(key)));
        let records = page.into_iter().filter_map(|(key, hot)| Some((key, hot?))).collect();
        Ok(ScanPage { records, next })
    }

    async fn claim_sweep(&self, _: Duration) -> Result<bool, StoreError> {
        Ok(true)
    }

    fn file_bytes(&self) -> Option<u64> {
        self.directory.database.file_bytes().ok()
    }

    async fn close(&self) -> Result<(), StoreError> {
        self.committer.close().await
    }
}
