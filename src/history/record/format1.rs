//! Reading a record of format 1 into today's types. `docs/format.md` gives the layout.
//!
//! Its marks have no times of their own, so each of its lists becomes an exact
//! kind of filter, with its slice's earliest and latest times.

use std::sync::Arc;

use super::RecordError;
use super::codec::{MALFORMED, Reader};
use crate::bloom::{BloomFilter, PostHash, Salt, mix};
use crate::history::list::{List, Listed};
use crate::history::receipts::{Receipt, Receipts};
use crate::history::row::{Origin, Row};
use crate::history::sealed::{Keys, Sealed};
use crate::history::undos::Undos;
use crate::history::{History, RequestId, Time};

/// The flags of a slice.
const HAS_COLD: u8 = 1;
const HAS_ORIGIN: u8 = 2;
const IS_WAITING: u8 = 4;

const SPLIT_BLOCK: u8 = 1;

/// `hot` is the inside of the envelope. `cold` is what the store has in the place of entries.
pub fn read(salt: Salt, hot: &[u8], cold: &[u8]) -> Result<History, RecordError> {
    let (mut hot, mut bodies) = (Reader::new(hot), Reader::new(cold));
    let mut history = History::new(salt);
    if hot.get()? {
        history.undos =
            Undos { erased_at: Some(Time(hot.get()?)), kept_for: Some(hot.window()?), ..Undos::default() };
    }
    // Copies in other users' records know this user's counts by it.
    let own_id = salt.0 ^ history.undos.erased_at.map_or(0, |at| mix(at.0 as u64));
    let rows = hot.many(|hot| rows(hot, &mut bodies, own_id))?;
    history.rows = rows.into_iter().flatten().map(Arc::new).collect::<Vec<_>>().into();
    history.receipts = Receipts(hot.many(receipt)?);

    let stamp = hot.get::<Option<(u32, [u8; 4])>>()?.unwrap_or_default();
    if stamp != (cold.len() as u32, crc32fast::hash(cold).to_le_bytes()) {
        return Err(RecordError::Damaged("its cold part fails its checksum"));
    }
    if hot.rest.is_empty() && bodies.rest.is_empty() { Ok(history) } else { Err(MALFORMED) }
}

/// One stored row, split by the origins of its slices.
fn rows(hot: &mut Reader<'_>, bodies: &mut Reader<'_>, own_id: u64) -> Result<Vec<Row>, RecordError> {
    let (namespace, settings, mut rows) = (hot.name()?, hot.settings()?, Vec::<Row>::new());
    hot.many(|hot| {
        let (flags, first, span): (u8, i64, u64) = hot.get()?;
        let (first, last) = (Time(first), Time(first.checked_add_unsigned(span).ok_or(MALFORMED)?));
        let copied_from = (flags & HAS_ORIGIN != 0).then(|| hot.get().map(u64::from_le_bytes)).transpose()?;
        let waiting_since = (flags & IS_WAITING != 0).then(|| hot.get().map(Time)).transpose()?;
        let (mut keys, mut all) = (list(hot, last)?, Vec::new());
        if flags & HAS_COLD != 0 {
            keys.extend(list(bodies, last)?);
            all = bodies.many(filter)?;
        }
        all.extend((!keys.is_empty()).then(|| Keys::Exact(List::of(keys))));

        let origin = Origin { id: copied_from.unwrap_or(own_id), is_copy: copied_from.is_some() };
        let origin = settings.counted.then_some(origin);
        let index = rows.iter().position(|row| row.origin == origin).unwrap_or_else(|| {
            rows.push(Row::new(namespace.clone(), settings, origin));
            rows.len() - 1
        });
        let slice = rows[index].slice_covering(first..=last);
        let sealed = |keys| Sealed { first, last, generation: 0, keys, exceptions: List::default() };
        (slice.sealed, slice.waiting_since) = (all.into_iter().map(sealed).collect(), waiting_since);
        Ok(())
    })?;
    rows.iter_mut().for_each(Row::stop_needless_waits);
    Ok(rows)
}

fn list(reader: &mut Reader<'_>, time: Time) -> Result<Vec<Listed>, RecordError> {
    let (keys, []) = reader.get::<&[u8]>()?.as_chunks() else { return Err(MALFORMED) };
    Ok(keys.iter().map(|&bytes| Listed { time, post: PostHash(u64::from_le_bytes(bytes)) }).collect())
}

fn filter(reader: &mut Reader<'_>) -> Result<Keys, RecordError> {
    let (kind, salt, seed, marks, rate, bits): (u8, _, _, _, _, _) = reader.get()?;
    let filter = BloomFilter::from_parts(Salt(u64::from_le_bytes(salt)), seed, marks, rate, bits);
    filter.filter(|_| kind == SPLIT_BLOCK).map(Keys::Filter).ok_or(MALFORMED)
}

fn receipt(reader: &mut Reader<'_>) -> Result<Receipt, RecordError> {
    let (is_take, hash, digest, at) = reader.get()?;
    let id = RequestId { is_take, hash: u64::from_le_bytes(hash), digest: u32::from_le_bytes(digest) };
    Ok(Receipt::new(id, reader.answer()?, Time(at)))
}
