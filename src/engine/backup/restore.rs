//! Loading a backup into a store.

use std::io::Read;

use futures_util::future::try_join_all;

use super::file::{BackupError, Entry, Reader};
use crate::engine::keys;
use crate::history::{Time, envelope};
use crate::store::{Change, Cursor, Loaded, Store, StoreError};

/// Records are committed in groups of at most this many, or about this many bytes.
const GROUP_RECORDS: usize = 512;
const GROUP_BYTES: usize = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    #[error("the store already holds data, and a restore needs an empty one")]
    NotEmpty,
    #[error("cannot read the backup: {0}")]
    Backup(#[from] BackupError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Fills an empty store, or one that an earlier restore left unfinished.
/// Until it has succeeded, no engine starts on that store.
///
/// Reading blocks, so this is not for a runtime that serves calls.
pub async fn restore(
    store: &dyn Store,
    mut backup: Reader<impl Read>,
    now: Time,
) -> Result<(), RestoreError> {
    let resumed = store.load(keys::UNFINISHED_RESTORE, None).await? != Loaded::Absent;
    let mut cursor = Some(Cursor::default());
    while let Some(from) = cursor {
        let page = store.scan(from).await?;
        cursor = page.next;
        if !resumed && !page.records.is_empty() {
            return Err(RestoreError::NotEmpty);
        }
        let leftovers = page.records.iter().filter(|(key, _)| *key != keys::UNFINISHED_RESTORE);
        try_join_all(leftovers.map(|&(key, _)| store.commit(key, None, Change::Delete))).await?;
    }

    let marker = Change::Put { hot: envelope::wrap(0, |_| {}), cold: None, needed_for: None };
    store.commit(keys::UNFINISHED_RESTORE, None, marker).await?;
    let (mut group, mut bytes) = (Vec::new(), 0);
    while let Some(entry) = backup.next_entry()? {
        bytes += entry.hot.len() + entry.cold.len();
        group.push(entry);
        if group.len() == GROUP_RECORDS || bytes >= GROUP_BYTES {
            put(store, std::mem::take(&mut group), now).await?;
            bytes = 0;
        }
    }
    put(store, group, now).await?;
    store.commit(keys::UNFINISHED_RESTORE, None, Change::Delete).await?;
    Ok(())
}

async fn put(store: &dyn Store, group: Vec<Entry>, now: Time) -> Result<(), StoreError> {
    let commits = group.into_iter().map(|Entry { key, hot, cold, needed_until }| {
        let needed_for = needed_until.map(|until| until.since(now));
        store.commit(key, None, Change::Put { hot, cold: Some(cold), needed_for })
    });
    try_join_all(commits).await.map(drop)
}
