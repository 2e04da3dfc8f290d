//! Loading a backup into a store.

use std::collections::BTreeMap;
use std::io::Read;

use futures_util::future::try_join_all;

use super::file::{BackupError, Reader, Saved, Totals};
use crate::engine::keys;
use crate::history::{Time, envelope};
use crate::store::{Commit, Cursor, Key, Loaded, Part, Store, StoreError};

/// Records are committed in groups of at most this many, or about this many bytes.
const GROUP_RECORDS: usize = 512;
const GROUP_BYTES: usize = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    #[error("the store already holds data, and a restore needs an empty one")]
    NotEmpty,
    #[error("cannot read {}: {}", name(*.0), .1)]
    Backup(Part, BackupError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

fn name(part: Part) -> String {
    if part == Part::WHOLE {
        "the backup".to_owned()
    } else {
        format!("part {} of the backup", part.number())
    }
}

/// Fills an empty store, or one that an earlier restore left unfinished. Until it has
/// succeeded, no engine starts on that store. `open` gives one of `parts` from its start, for
/// what it is told that it is doing. A bad backup leaves the store as it was.
///
/// Reading blocks, so this is not for a runtime that serves calls.
pub async fn restore<R: Read>(
    store: &dyn Store,
    parts: &[Part],
    open: impl Fn(Part, &'static str) -> Result<Reader<R>, BackupError>,
    now: Time,
) -> Result<Totals, RestoreError> {
    let resumed = store.load(keys::UNFINISHED_RESTORE, None, usize::MAX).await? != Loaded::Absent;
    let mut cursor = Some(Cursor::default());
    while let Some(from) = cursor.filter(|_| !resumed) {
        let page = store.list(Part::WHOLE, from).await?;
        cursor = if page.keys.is_empty() { page.next } else { return Err(RestoreError::NotEmpty) };
    }

    let marker = Commit::Replace { base: envelope::wrap(0, |_| {}), needed_for: None };
    store.commit(keys::UNFINISHED_RESTORE, None, marker).await?;
    let totals = parts.iter().try_fold(Totals::default(), |mut all, &part| {
        let checked = open(part, "checking").and_then(|backup| backup.verify_as(part));
        all += checked.map_err(|error| RestoreError::Backup(part, error))?;
        Ok(all)
    });
    if totals.is_ok() {
        remove_leftovers(store).await?;
        for &part in parts {
            let unreadable = |error| RestoreError::Backup(part, error);
            let mut backup = open(part, "restoring").map_err(unreadable)?;
            fill(store, || backup.next_record().map_err(unreadable), now).await?;
        }
    }
    if totals.is_ok() || !resumed {
        store.commit(keys::UNFINISHED_RESTORE, None, Commit::Remove).await?;
    }
    totals
}

async fn remove_leftovers(store: &dyn Store) -> Result<(), StoreError> {
    let mut cursor = Some(Cursor::default());
    while let Some(from) = cursor {
        let page = store.list(Part::WHOLE, from).await?;
        cursor = page.next;
        let leftovers = page.keys.into_iter().filter(|&key| key != keys::UNFINISHED_RESTORE);
        try_join_all(leftovers.map(|key| store.commit(key, None, Commit::Remove))).await?;
    }
    Ok(())
}

async fn fill(
    store: &dyn Store,
    mut next_record: impl FnMut() -> Result<Option<Saved>, RestoreError>,
    now: Time,
) -> Result<(), RestoreError> {
    // A listing can give a key twice, and so can a backup. The later one is the newer.
    let (mut group, mut bytes) = (BTreeMap::new(), 0);
    while let Some(saved) = next_record()? {
        bytes += saved.base.len();
        group.insert(saved.key, saved);
        if group.len() == GROUP_RECORDS || bytes >= GROUP_BYTES {
            put(store, std::mem::take(&mut group), now).await?;
            bytes = 0;
        }
    }
    Ok(put(store, group, now).await?)
}

async fn put(store: &dyn Store, group: BTreeMap<Key, Saved>, now: Time) -> Result<(), StoreError> {
    let commits = group.into_values().map(|Saved { key, base, needed_until }| {
        store.commit(
            key,
            None,
            Commit::Replace { base, needed_for: needed_until.map(|until| until.since(now)) },
        )
    });
    try_join_all(commits).await.map(drop)
}
