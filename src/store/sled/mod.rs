//! The default store: sled in a local directory, owned by one process.

mod committer;
mod directory;
mod layout;
mod ledger;

use std::path::Path;
use std::time::Duration;

use super::{Change, Cursor, Key, Loaded, Position, ScanPage, Store, StoreError, Version};
use committer::Committer;
use directory::Directory;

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
    committer: Committer,
}

impl SledStore {
    /// Opens or creates the store in `path`, for data of version `format`. Blocks.
    ///
    /// `memory` is what sled may keep resident.
    pub fn open(path: &Path, format: u8, durability: Durability, memory: u64) -> Result<Self, StoreError> {
        let (directory, syncer) = Directory::open(path, format, memory)?;
        let committer = Committer::start(directory.clone(), syncer, durability)?;
        Ok(Self { directory, committer })
    }

    /// Reads may wait for the disk, so they leave the async threads.
    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&sled::Db) -> sled::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.committer.check()?;
        let db = self.directory.db.clone();
        let result = tokio::task::spawn_blocking(move || read(&db)).await;
        let result = result.unwrap_or_else(|panic| Err(sled::Error::ReportableBug(panic.to_string())));
        result.map_err(|error| {
            let cause = self.directory.explain(&error);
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
        Ok(match self.read(move |db| layout::read(db, key)).await? {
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
        let records = self.read(move |db| layout::scan(db, after)).await?;
        let next = records.last().map(|&(key, _)| Cursor(Position::Sled(key)));
        Ok(ScanPage { records, next })
    }

    async fn claim_sweep(&self, _: Duration) -> Result<bool, StoreError> {
        Ok(true)
    }

    fn file_bytes(&self) -> Option<u64> {
        self.directory.file_bytes().ok()
    }

    async fn close(&self) -> Result<(), StoreError> {
        self.committer.close().await
    }
}
