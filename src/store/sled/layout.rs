//! How records map to sled's keys.
//!
//! | Key | Value |
//! |---|---|
//! | `h`, record key | 1 if there is a cold part, else 0; then the hot part's first chunk |
//! | `h`, record key, n | chunk n of the hot part, from 1 |
//! | `c`, record key | the cold part's first chunk |
//! | `c`, record key, n | chunk n of the cold part, from 1 |
//!
//! n is 32 bits, big-endian. A part ends with its first chunk that is not full,
//! which may be empty. Hot and cold values are kept apart because sled rewrites
//! a page's neighbours along with the value that changed.

use sled::{Batch, Db, IVec};

use crate::store::{Change, Key};

const HOT: u8 = b'h';
const COLD: u8 = b'c';

/// sled moves a page of over a quarter of a segment (2 MiB) to `blobs/`, which
/// it never syncs. A page holds about 17 values, so this leaves a wide margin.
const CHUNK: usize = 48 << 10;

const SCAN_PAGE: usize = 256;

fn chunk_key(part: u8, key: Key, n: u32) -> IVec {
    let mut bytes = [part; 21];
    bytes[1..17].copy_from_slice(&key.0);
    bytes[17..].copy_from_slice(&n.to_be_bytes());
    IVec::from(if n == 0 { &bytes[..17] } else { &bytes[..] })
}

fn read_part(db: &Db, part: u8, key: Key) -> sled::Result<Option<Vec<u8>>> {
    let mut bytes: Option<Vec<u8>> = None;
    for n in 0.. {
        let Some(chunk) = db.get(chunk_key(part, key, n))? else { break };
        bytes.get_or_insert_default().extend_from_slice(&chunk);
        if chunk.len() < CHUNK {
            break;
        }
    }
    Ok(bytes)
}

/// The hot and the cold part. A part with a chunk missing comes back short, for
/// its checksum to expose.
pub fn read(db: &Db, key: Key) -> sled::Result<Option<(Vec<u8>, Vec<u8>)>> {
    let Some(mut hot) = read_part(db, HOT, key)? else { return Ok(None) };
    let has_cold = !hot.is_empty() && hot.remove(0) != 0;
    let cold = if has_cold { read_part(db, COLD, key)? } else { None };
    Ok(Some((hot, cold.unwrap_or_default())))
}

/// Adds to `batch` the replacement of a part. No bytes remove it.
fn replace_part(db: &Db, batch: &mut Batch, part: u8, key: Key, bytes: &[u8]) -> sled::Result<()> {
    for old in db.scan_prefix(chunk_key(part, key, 0)).keys() {
        batch.remove(old?);
    }
    if !bytes.is_empty() {
        let end = bytes.len().is_multiple_of(CHUNK).then_some(&[][..]);
        for (chunk, n) in bytes.chunks(CHUNK).chain(end).zip(0..) {
            batch.insert(chunk_key(part, key, n), chunk);
        }
    }
    Ok(())
}

/// Applies each change atomically.
///
/// A batch takes a global lock and waits for two writes to the disk. So a change
/// of one value goes without, and all the others share one batch.
pub fn write(db: &Db, changes: impl IntoIterator<Item = (Key, Change)>) -> sled::Result<()> {
    let mut batch = None;
    for (key, change) in changes {
        write_or_defer(db, &mut batch, key, &change)?;
    }
    batch.map_or(Ok(()), |batch| db.apply_batch(batch))
}

fn write_or_defer(db: &Db, batch: &mut Option<Batch>, key: Key, change: &Change) -> sled::Result<()> {
    let head_key = chunk_key(HOT, key, 0);
    let old_head = db.get(&head_key)?;
    let had_cold = old_head.as_ref().is_some_and(|head| head.first() != Some(&0));
    let (head, cold) = match change {
        Change::Put { hot, cold, .. } => {
            let has_cold = cold.as_ref().map_or(had_cold, |cold| !cold.is_empty());
            ([&[u8::from(has_cold)], &hot[..]].concat(), cold.as_deref())
        }
        Change::Delete => (Vec::new(), Some(&[][..])),
    };
    let cold = cold.filter(|cold| had_cold || !cold.is_empty());

    if cold.is_none() && head.len() < CHUNK && old_head.is_none_or(|old| old.len() < CHUNK) {
        return if head.is_empty() { db.remove(head_key) } else { db.insert(head_key, head) }.map(drop);
    }
    let batch = batch.get_or_insert_default();
    replace_part(db, batch, HOT, key, &head)?;
    cold.map_or(Ok(()), |cold| replace_part(db, batch, COLD, key, cold))
}

/// The next keys after `after`, each with the first chunk of its hot part.
pub fn scan(db: &Db, after: Option<Key>) -> sled::Result<Vec<(Key, Vec<u8>)>> {
    let start = after.map_or(IVec::from(&[HOT]), |key| chunk_key(HOT, key, u32::MAX));
    let mut records = Vec::new();
    for entry in db.range(start..IVec::from(&[HOT + 1])) {
        let (name, head) = entry?;
        if let Ok(key) = name[1..].try_into() {
            records.push((Key(key), head.get(1..).unwrap_or_default().to_vec()));
            if records.len() == SCAN_PAGE {
                break;
            }
        }
    }
    Ok(records)
}
