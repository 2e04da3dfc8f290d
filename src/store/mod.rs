//! Where records live. A store keeps two byte strings under each key, a hot and
//! a cold part, changes them together, and does not know what they mean.

mod sled;
mod valkey;

use std::time::Duration;

pub use self::sled::{Durability, SledStore};
pub use self::valkey::{KeyPrefix, ValkeyOptions, ValkeyStore};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub [u8; 16]);

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

/// Names the state of a record's two parts in a shared store. No name is used
/// twice, so a record that was removed and made anew is never mistaken for its
/// old self. The default is that of an absent record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Version {
    hot: u64,
    cold: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Loaded {
    Absent,
    /// The cached version is current.
    Unchanged,
    /// The cached cold part is current.
    Hot {
        version: Version,
        hot: Vec<u8>,
    },
    Whole {
        version: Version,
        hot: Vec<u8>,
        cold: Vec<u8>,
    },
}

#[derive(Debug)]
pub enum Change {
    Put {
        hot: Vec<u8>,
        /// `None` keeps the cold part.
        cold: Option<Vec<u8>>,
        /// How long the record is needed. `None` is for good.
        needed_for: Option<Duration>,
    },
    Delete,
}

/// A place in a scan. The default is the start.
#[derive(Clone, Debug, Default)]
pub struct Cursor(Position);

#[derive(Clone, Debug, Default)]
enum Position {
    #[default]
    Start,
    Sled(Key),
    Valkey(valkey::ScanPosition),
}

/// Part of a scan. Every key that exists throughout the scan is in some page, perhaps twice.
#[derive(Debug, Default)]
pub struct ScanPage {
    /// Each key with the start of its hot part, which is usually all of it.
    pub records: Vec<(Key, Vec<u8>)>,
    pub next: Option<Cursor>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// Worth retrying. A write that fails this way may have happened.
    #[error("{0}")]
    Unavailable(String),
    /// The store cannot go on in this process.
    #[error("{0}")]
    Failed(String),
    /// What is under this key is not a record.
    #[error("the key holds something else")]
    Foreign,
}

/// Callers in one process must not use a key while a commit to it is under way,
/// unless the store is shared.
#[async_trait::async_trait]
pub trait Store: Send + Sync {
    /// Whether other processes write too. Only a shared store has versions, and
    /// only then does a cached record need checking.
    fn is_shared(&self) -> bool;

    /// Reads a record, leaving out what the caller has in version `cached`.
    async fn load(&self, key: Key, cached: Option<Version>) -> Result<Loaded, StoreError>;

    /// Applies `change` if the record is at version `expected`, or in any case
    /// without one, and returns the new version once it is durable. `None` if
    /// another writer came first.
    async fn commit(
        &self,
        key: Key,
        expected: Option<Version>,
        change: Change,
    ) -> Result<Option<Version>, StoreError>;

    async fn scan(&self, from: Cursor) -> Result<ScanPage, StoreError>;

    /// Takes or renews the right to sweep, for `hold`. False if another process has it.
    async fn claim_sweep(&self, hold: Duration) -> Result<bool, StoreError>;

    /// The size of the store's file, if it has one here.
    fn file_bytes(&self) -> Option<u64>;

    /// Makes every commit durable, and ends the store's work.
    async fn close(&self) -> Result<(), StoreError>;
}
