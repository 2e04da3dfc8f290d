//! How records map to sled's keys. `docs/format.md` gives the layout.
//!
//! Heads, long bases and entries are kept apart, because sled rewrites a page's other
//! values along with the one that changed, and a scan should read little.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use sled::{Db, IVec};

use super::faults::{is_damage, unwinding};
use super::patch::{Patch, version_of};
use crate::store::{Key, Loaded, START_BYTES, Scanned, Version};

const HEADS: u8 = b'h';
const BASES: u8 = b'b';
const ENTRIES: u8 = b'c';

/// The first byte of a head. In format 1 it is 0 or 1.
const SHORT_BASE: u8 = 2;
const LONG_BASE: u8 = 3;

/// The longest base that is kept in its head.
const SHORT_BYTES: usize = 1 << 10;

/// How much of a longer one is.
pub const HEAD_BYTES: usize = 32;

/// sled's cache overlooks up to 16,384 pages, of about 16 values each, so values stay small.
pub const PIECE_BYTES: usize = 4 << 10;

/// In format 1, a head of this length goes on in further values.
const FORMAT_1_PIECE_BYTES: usize = 48 << 10;

/// sled, or its file when that is read without it.
pub trait Values {
    fn values(&self, names: RangeInclusive<IVec>) -> impl Iterator<Item = sled::Result<(IVec, IVec)>>;

    fn value(&self, name: &[u8]) -> sled::Result<Option<IVec>> {
        self.values(name.into()..=name.into()).next().map(|found| Ok(found?.1)).transpose()
    }
}

impl Values for Db {
    fn values(&self, names: RangeInclusive<IVec>) -> impl Iterator<Item = sled::Result<(IVec, IVec)>> {
        self.range(names)
    }

    fn value(&self, name: &[u8]) -> sled::Result<Option<IVec>> {
        self.get(name)
    }
}

fn name(part: u8, key: Key) -> [u8; 17] {
    std::array::from_fn(|index| if index == 0 { part } else { key.0[index - 1] })
}

fn piece_name(part: u8, key: Key, offset: u32) -> IVec {
    let mut bytes = [0; 21];
    bytes[..17].copy_from_slice(&name(part, key));
    bytes[17..].copy_from_slice(&offset.to_be_bytes());
    IVec::from(&bytes[..])
}

fn values(
    db: &impl Values,
    part: u8,
    keys: RangeInclusive<Key>,
) -> impl Iterator<Item = sled::Result<(IVec, IVec)>> {
    db.values(IVec::from(&name(part, *keys.start())[..])..=piece_name(part, *keys.end(), u32::MAX))
}

/// The values of one record in `part`, joined.
fn read_values(db: &impl Values, part: u8, key: Key) -> sled::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for value in values(db, part, key..=key) {
        bytes.extend_from_slice(&value?.1);
    }
    Ok(bytes)
}

/// What a record's first value tells of its base.
struct BaseStart {
    hash: u64,
    len: usize,
    /// The base, or its start.
    start: Vec<u8>,
}

impl BaseStart {
    fn of(base: &[u8]) -> Self {
        Self { hash: version_of(base, 0).base, len: base.len(), start: base.to_vec() }
    }

    fn read(db: &impl Values, key: Key, value: &[u8]) -> sled::Result<Self> {
        if let Some((&[LONG_BASE, a, b, c, d, hash @ ..], start)) = value.split_first_chunk::<13>() {
            let len = u32::from_le_bytes([a, b, c, d]) as usize;
            return Ok(Self { hash: u64::from_le_bytes(hash), len, start: start.to_vec() });
        }
        let whole = (value.len() >= FORMAT_1_PIECE_BYTES).then(|| read_values(db, HEADS, key));
        Ok(Self::of(whole.transpose()?.as_deref().unwrap_or(value).get(1..).unwrap_or_default()))
    }

    /// As it will be after `patch`.
    fn get(db: &impl Values, key: Key, patch: Option<&Patch>) -> sled::Result<Option<Self>> {
        match patch.and_then(|patch| patch.base.as_ref()) {
            Some(base) => Ok((!base.is_empty()).then(|| Self::of(base))),
            None => db.value(&name(HEADS, key))?.map(|value| Self::read(db, key, &value)).transpose(),
        }
    }

    fn version(&self, entries: usize) -> Version {
        Version { base: self.hash, latest: 0, end: entries as u32 }
    }
}

fn read_entries(db: &impl Values, key: Key, patch: Option<Patch>) -> sled::Result<Vec<u8>> {
    let (kept, mut added) = patch.map_or((u32::MAX, Vec::new()), |patch| (patch.kept, patch.entries));
    let mut entries = if kept == 0 { Vec::new() } else { read_values(db, ENTRIES, key)? };
    entries.truncate(kept as usize);
    entries.append(&mut added);
    Ok(entries)
}

/// The record as it will be after `patch`. One with a piece missing comes back short,
/// for its checksum to expose.
pub fn read(db: &impl Values, key: Key, patch: Option<Patch>, room: usize) -> sled::Result<Loaded> {
    let Some(head) = BaseStart::get(db, key, patch.as_ref())? else { return Ok(Loaded::Absent) };
    if head.len > room {
        return Ok(Loaded::TooLarge(head.len + head.len / 2));
    }
    let entries = read_entries(db, key, patch)?;
    // In format 1 this is the larger part.
    if entries.len() > room {
        return Ok(Loaded::TooLarge(head.len + entries.len()));
    }
    let (version, mut base) = (head.version(entries.len()), head.start);
    base.reserve_exact(head.len.saturating_sub(base.len()));
    while base.len() < head.len
        && let Some(piece) = db.value(&piece_name(BASES, key, base.len() as u32))?.filter(|p| !p.is_empty())
    {
        base.extend_from_slice(&piece);
    }
    Ok(Loaded::Whole { version, base, entries })
}

pub fn version(db: &impl Values, key: Key, patch: Option<Patch>) -> sled::Result<Version> {
    let Some(head) = BaseStart::get(db, key, patch.as_ref())? else { return Ok(Version::default()) };
    Ok(head.version(read_entries(db, key, patch)?.len()))
}

/// The pieces of `bytes`, each named by its offset from `start`.
fn pieces(part: u8, key: Key, start: usize, bytes: &[u8]) -> impl Iterator<Item = (IVec, &[u8])> {
    let offsets = (start..).step_by(PIECE_BYTES);
    offsets.map(move |offset| piece_name(part, key, offset as u32)).zip(bytes.chunks(PIECE_BYTES))
}

fn remove_values(db: &Db, part: u8, key: Key, stays: impl Fn(&IVec) -> bool) -> sled::Result<()> {
    for value in values(db, part, key..=key) {
        if let Some(name) = Some(value?.0).filter(|name| !stays(name)) {
            db.remove(name)?;
        }
    }
    Ok(())
}

/// Not atomic, since sled's batches take a global lock and wait twice for the disk.
/// After a crash the journal applies the patch again. That leaves nothing behind,
/// because a head that tells of further values goes only after they have.
pub fn write(db: &Db, key: Key, Patch { base, kept, entries, .. }: &Patch) -> sled::Result<()> {
    if base.is_some() && *kept == 0 {
        remove_values(db, ENTRIES, key, |_| false)?;
    }
    for (name, piece) in pieces(ENTRIES, key, *kept as usize, entries) {
        db.insert(name, piece)?;
    }
    let Some(base) = base else { return Ok(()) };

    let (start, rest) = base.split_at(if base.len() <= SHORT_BYTES { base.len() } else { HEAD_BYTES });
    let rest: BTreeMap<_, _> = pieces(BASES, key, HEAD_BYTES, rest).collect();
    match db.get(name(HEADS, key))?.as_deref() {
        Some([LONG_BASE, ..]) => remove_values(db, BASES, key, |name| rest.contains_key(name))?,
        Some(old) if old.len() >= FORMAT_1_PIECE_BYTES => {
            remove_values(db, HEADS, key, |name| name.len() == 17)?
        }
        _ => {}
    }
    let head = if rest.is_empty() {
        [&[SHORT_BASE], start].concat()
    } else {
        [&[LONG_BASE][..], &(base.len() as u32).to_le_bytes(), &version_of(base, 0).base.to_le_bytes(), start]
            .concat()
    };
    for (name, piece) in rest {
        db.insert(name, piece)?;
    }
    if base.is_empty() { db.remove(name(HEADS, key)) } else { db.insert(name(HEADS, key), head) }.map(drop)
}

/// What a scan has found.
pub struct Listing {
    pub records: BTreeMap<Key, (Scanned, Version)>,
    /// False if it passed over a page that sled cannot read.
    pub is_whole: bool,
}

/// The first `count` records in `keys`.
pub fn scan(db: &impl Values, keys: RangeInclusive<Key>, count: usize) -> sled::Result<Listing> {
    let mut records = BTreeMap::new();
    let mut is_whole = walk(db, HEADS, keys, |key, name, value| {
        if name.len() == 17 {
            let head = BaseStart::read(db, key, value)?;
            records.insert(key, (scanned(key, &head.start, head.len), head.version(0)));
        }
        Ok(records.len() < count)
    })?;
    if let Some((&first, &last)) = records.keys().next().zip(records.keys().next_back()) {
        is_whole &= walk(db, ENTRIES, first..=last, |key, _, piece| {
            if let Some((scanned, version)) = records.get_mut(&key) {
                add_entries(scanned, piece);
                version.end = version.end.saturating_add(piece.len() as u32);
            }
            Ok(true)
        })?;
    }
    Ok(Listing { records, is_whole })
}

/// Gives `each` the key, name and content of the values in `part`, for as long as it asks for
/// more. Passes over damaged pages, and gives whether there were none.
fn walk(
    db: &impl Values,
    part: u8,
    keys: RangeInclusive<Key>,
    mut each: impl FnMut(Key, &[u8], &[u8]) -> sled::Result<bool>,
) -> sled::Result<bool> {
    let ((mut at, end), mut is_whole) = (keys.into_inner(), true);
    while at <= end {
        let walked = unwinding(|| {
            for value in values(db, part, at..=end) {
                let (name, value) = value?;
                at = name.get(1..).and_then(<[u8]>::first_chunk).copied().map_or(at, Key);
                if !each(at, &name, &value)? {
                    break;
                }
            }
            Ok(())
        });
        if !walked.as_ref().is_err_and(is_damage) {
            return walked.map(|()| is_whole);
        }
        let Some(next) = past_damage(db, part, at) else { break };
        (at, is_whole) = (next, false);
    }
    Ok(false)
}

/// The first key after `at` from which `part` can be read again. A page is a range of keys, and
/// keys are hashes, so steps that double find one beyond it, and steps that halve find its end.
fn past_damage(db: &impl Values, part: u8, at: Key) -> Option<Key> {
    const SMALLEST_STEP: u32 = 80;
    let (key, at) = (|number: u128| Key(number.to_be_bytes()), u128::from_be_bytes(at.0));
    let is_readable =
        |from| unwinding(|| values(db, part, key(from)..=key(u128::MAX)).next().transpose()).is_ok();
    let steps = (SMALLEST_STEP + 24..128).map(|bits| 1 << bits).chain([u128::MAX]);
    let (mut bad, mut good) =
        (at, steps.map(|step| at.saturating_add(step)).find(|&from| is_readable(from))?);
    while good - bad > 1 << SMALLEST_STEP {
        let middle = bad.midpoint(good);
        *(if is_readable(middle) { &mut good } else { &mut bad }) = middle;
    }
    (good > at).then(|| key(good))
}

fn start(bytes: &[u8]) -> Vec<u8> {
    bytes[..bytes.len().min(START_BYTES)].to_vec()
}

pub fn scanned(key: Key, base_start: &[u8], base_len: usize) -> Scanned {
    Scanned { key, base_start: start(base_start), entry_start: None, len: base_len }
}

pub fn add_entries(scanned: &mut Scanned, entries: &[u8]) {
    if !entries.is_empty() {
        scanned.entry_start.get_or_insert_with(|| start(entries));
        scanned.len += entries.len();
    }
}
