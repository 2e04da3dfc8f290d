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

use std::collections::BTreeMap;

use sled::{Db, IVec};

use super::backlog::Patch;
use crate::store::Key;

const HOT: u8 = b'h';
const COLD: u8 = b'c';

/// sled moves a page of over a quarter of a segment (2 MiB) to `blobs/`, which
/// it never syncs. A page holds about 17 values, so this leaves a wide margin.
pub const CHUNK: usize = 48 << 10;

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

/// The hot and the cold part, as they will be after `patch`. A part with a chunk
/// missing comes back short, for its checksum to expose.
pub fn read(db: &Db, key: Key, patch: Option<Patch>) -> sled::Result<Option<(Vec<u8>, Vec<u8>)>> {
    let (hot, cold) = match patch {
        Some(Patch { hot, .. }) if hot.is_empty() => return Ok(None),
        Some(Patch { hot, cold: Some(cold) }) => (hot.to_vec(), Some(cold.to_vec())),
        Some(Patch { hot, cold: None }) => (hot.to_vec(), read_part(db, COLD, key)?),
        None => {
            let Some(mut hot) = read_part(db, HOT, key)? else { return Ok(None) };
            let has_cold = !hot.is_empty() && hot.remove(0) != 0;
            (hot, if has_cold { read_part(db, COLD, key)? } else { None })
        }
    };
    Ok(Some((hot, cold.unwrap_or_default())))
}

/// Replaces a part whose first chunk is `old`. No bytes remove it.
fn write_part(db: &Db, part: u8, key: Key, old: Option<&IVec>, bytes: &[u8]) -> sled::Result<()> {
    if old.is_some_and(|old| old.len() >= CHUNK) {
        let spare = chunk_key(part, key, (bytes.len() / CHUNK + 1) as u32)..chunk_key(part, key, u32::MAX);
        for name in db.range(spare).keys() {
            db.remove(name?)?;
        }
    }
    if bytes.is_empty() {
        return db.remove(chunk_key(part, key, 0)).map(drop);
    }
    let end = bytes.len().is_multiple_of(CHUNK).then_some(&[][..]);
    for (chunk, n) in bytes.chunks(CHUNK).chain(end).zip(0..) {
        db.insert(chunk_key(part, key, n), chunk)?;
    }
    Ok(())
}

/// Not atomic, since sled's batches take a global lock and wait twice for the disk.
/// After a crash the journal applies the patch again. That leaves nothing behind,
/// because what tells of a value (a full first chunk, the flag for a cold part)
/// goes only after the value has.
pub fn write(db: &Db, key: Key, Patch { hot, cold }: &Patch) -> sled::Result<()> {
    let old_head = db.get(chunk_key(HOT, key, 0))?;
    let had_cold = old_head.as_ref().is_some_and(|head| head.first() != Some(&0));
    if let Some(cold) = cold.as_ref().filter(|cold| had_cold || !cold.is_empty()) {
        write_part(db, COLD, key, db.get(chunk_key(COLD, key, 0))?.as_ref(), cold)?;
    }
    let has_cold = cold.as_ref().map_or(had_cold, |cold| !cold.is_empty());
    let head = if hot.is_empty() { Vec::new() } else { [&[u8::from(has_cold)], &hot[..]].concat() };
    write_part(db, HOT, key, old_head.as_ref(), &head)
}

/// The next `count` keys after `after`, each with the first chunk of its hot part.
pub fn scan(db: &Db, after: Option<Key>, count: usize) -> sled::Result<BTreeMap<Key, Option<Vec<u8>>>> {
    let start = after.map_or(IVec::from(&[HOT]), |key| chunk_key(HOT, key, u32::MAX));
    let mut records = BTreeMap::new();
    for entry in db.range(start..IVec::from(&[HOT + 1])) {
        let (name, head) = entry?;
        if let Ok(key) = name[1..].try_into() {
            records.insert(Key(key), Some(head.get(1..).unwrap_or_default().to_vec()));
            if records.len() == count {
                break;
            }
        }
    }
    Ok(records)
}
