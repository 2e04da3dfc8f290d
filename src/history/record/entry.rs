//! A record's entries: what each write since the base added.
//!
//! An entry's checksum goes on from the one before it, and the first's from the
//! base's. So an entry that is missing, or that belongs to another base, is noticed.

use super::RecordError;
use super::codec::{MALFORMED, Reader, Writer};
use crate::history::change::{Applier, Change};
use crate::history::list::Listed;
use crate::history::timeline::Kind;
use crate::history::{History, Time};

/// The kinds of change. Marks have one for each list, from 0.
const LAST_MARKS: u8 = 3;
/// The own marks of the change before, in another namespace, as when a page was both shown and recent.
const SAME_MARKS: u8 = 4;
const UNMARKS: u8 = 5;
const WINDOW: u8 = 6;
const RECEIPT: u8 = 7;

fn chained(previous: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(previous);
    hasher.update(bytes);
    hasher.finalize()
}

/// The entry of a write at `at`. `checksum` moves on to its own.
pub fn write(changes: &[Change], at: Time, checksum: &mut u32) -> Vec<u8> {
    let mut content = Vec::with_capacity(512);
    let mut writer = Writer { bytes: &mut content, previous: Time(0) };
    writer.start_time(at.next_whole_second());
    let mut latest_marks = None;
    for change in changes {
        match change {
            Change::Marks { namespace, kind: Kind::Own, marks } if latest_marks == Some(marks) => {
                writer.put(SAME_MARKS);
                writer.name(namespace);
            }
            Change::Marks { namespace, kind, marks } => {
                writer.put(*kind as u8);
                writer.name(namespace);
                writer.list(latest_marks.insert(marks));
            }
            Change::Unmarks { namespace, unmarks } => {
                writer.put(UNMARKS);
                writer.name(namespace);
                writer.list(unmarks);
            }
            Change::Window { namespace, window } => {
                writer.put(WINDOW);
                writer.name(namespace);
                writer.window(*window);
            }
            Change::Receipt(receipt) => {
                writer.put(RECEIPT);
                writer.receipt(receipt);
            }
        }
    }
    frame(&content, checksum)
}

/// `content` with its length before it and its checksum after.
pub fn frame(content: &[u8], checksum: &mut u32) -> Vec<u8> {
    let mut entry = Vec::with_capacity(content.len() + 8);
    Writer { bytes: &mut entry, previous: Time(0) }.put(content.len());
    entry.extend_from_slice(content);
    *checksum = chained(*checksum, &entry);
    entry.extend(checksum.to_le_bytes());
    entry
}

/// Takes the first of `entries`, and gives its content. `checksum` moves on to its own.
pub fn unframe<'a>(entries: &mut &'a [u8], checksum: &mut u32) -> Result<&'a [u8], RecordError> {
    let mut reader = Reader::new(entries);
    let content = reader.get()?;
    *checksum = chained(*checksum, &entries[..entries.len() - reader.rest.len()]);
    if u32::from_le_bytes(reader.get()?) != *checksum {
        return Err(RecordError::Damaged("an entry is missing, or fails its checksum"));
    }
    *entries = reader.rest;
    Ok(content)
}

/// Applies `entries` to `history`, and gives their number. `checksum` moves on to the last one's.
pub fn apply(mut entries: &[u8], history: &mut History, checksum: &mut u32) -> Result<usize, RecordError> {
    let (mut applier, mut marks, mut count) = (Applier::new(history), Vec::new(), 0);
    while !entries.is_empty() {
        apply_one(unframe(&mut entries, checksum)?, &mut applier, &mut marks)?;
        count += 1;
    }
    applier.finish();
    Ok(count)
}

/// When the entry that begins with `start` was written.
pub fn written_at(start: &[u8]) -> Option<Time> {
    let mut reader = Reader::new(start);
    reader.get::<usize>().and_then(|_length| reader.start_time()).ok()
}

/// `marks` is room for the latest list of marks. All the entries of a record share it.
fn apply_one(content: &[u8], applier: &mut Applier<'_>, marks: &mut Vec<Listed>) -> Result<(), RecordError> {
    let mut reader = Reader::new(content);
    let at = reader.start_time()?;
    marks.clear();
    while let Some(&kind) = reader.rest.split_off_first() {
        match kind {
            ..=LAST_MARKS => {
                let namespace = reader.name()?;
                reader.list_into(marks)?;
                applier.add_marks(namespace, Kind::ALL[usize::from(kind)], marks, at).ok_or(MALFORMED)?
            }
            SAME_MARKS if marks.is_empty() => return Err(MALFORMED),
            SAME_MARKS => applier.add_marks(reader.name()?, Kind::Own, marks, at).ok_or(MALFORMED)?,
            UNMARKS => applier.add_unmarks(reader.name()?, &reader.list()?).ok_or(MALFORMED)?,
            WINDOW => applier.set_window(&reader.name()?.into(), reader.window()?),
            RECEIPT => applier.add_receipt(reader.receipt()?),
            _ => return Err(RecordError::Newer("a change of kind", kind)),
        }
    }
    Ok(())
}
