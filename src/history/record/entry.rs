//! A record's entries: what each write since the base changed.
//!
//! An entry's checksum goes on from the one before it, and the first's from the
//! base's. So an entry that is missing, or that belongs to another base, is noticed.

use std::sync::Arc;

use super::RecordError;
use super::codec::{MALFORMED, Reader, Writer};
use crate::history::change::{Applier, Change};
use crate::history::{History, Time};

const NEW_ROW: u8 = 1;
const MARKS: u8 = 2;
/// The marks of the change before, in another row, as when a page was both shown and recent.
const SAME_MARKS: u8 = 3;
const CANCELLED: u8 = 4;
const EXCEPTIONS: u8 = 5;
const UNMARKS: u8 = 6;
const FUTURE_TIME: u8 = 7;
const RECEIPT: u8 = 8;

fn chained(previous: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(previous);
    hasher.update(bytes);
    hasher.finalize()
}

/// The entry of a write at `at`. `checksum` moves on to its own.
pub fn write(changes: &[Change], at: Time, checksum: &mut u32) -> Vec<u8> {
    let mut content = Vec::with_capacity(256);
    let mut writer = Writer { bytes: &mut content, previous: Time(0) };
    writer.time(at);
    let mut latest_marks = None;
    for change in changes {
        match change {
            Change::NewRow(row) => {
                writer.put(NEW_ROW);
                writer.row_head(row);
            }
            Change::Marks { row, marks } if latest_marks == Some(marks) => writer.put((SAME_MARKS, row)),
            Change::Marks { row, marks } => {
                writer.put((MARKS, row));
                writer.list(latest_marks.insert(marks));
            }
            Change::Cancelled { row, marks } => {
                writer.put((CANCELLED, row));
                writer.list(marks);
            }
            Change::Exceptions { row, slice, sealed, posts } => {
                writer.put((EXCEPTIONS, row, slice, sealed));
                writer.list(posts);
            }
            Change::Unmarks { namespace, window, posts } => {
                writer.put((UNMARKS, &**namespace, window.seconds()));
                writer.list(posts);
            }
            Change::FutureTime(time) => {
                writer.put(FUTURE_TIME);
                writer.time(*time);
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

/// Applies `entries` to `history`, and gives their number. `checksum` moves on to the last one's.
pub fn apply(entries: &[u8], history: &mut History, checksum: &mut u32) -> Result<usize, RecordError> {
    let (mut reader, mut applier, mut count) = (Reader::new(entries), Applier::new(history), 0);
    let mut changes = Vec::new();
    while !reader.rest.is_empty() {
        let start = reader.rest;
        let content = reader.get()?;
        *checksum = chained(*checksum, &start[..start.len() - reader.rest.len()]);
        if u32::from_le_bytes(reader.get()?) != *checksum {
            return Err(RecordError::Damaged("an entry is missing, or fails its checksum"));
        }
        let at = read(content, &mut changes)?;
        changes.drain(..).try_for_each(|change| applier.apply(&change, at)).ok_or(MALFORMED)?;
        count += 1;
    }
    applier.finish();
    Ok(count)
}

/// When the entry that begins with `start` was written.
pub fn written_at(start: &[u8]) -> Option<Time> {
    let mut reader = Reader::new(start);
    reader.get::<usize>().and_then(|_length| reader.time()).ok()
}

/// Gives when an entry with this content was written, and adds its changes to `changes`.
pub fn read(content: &[u8], changes: &mut Vec<Change>) -> Result<Time, RecordError> {
    let mut reader = Reader::new(content);
    let at = reader.time()?;
    while !reader.rest.is_empty() {
        changes.push(read_change(&mut reader, changes)?);
    }
    Ok(at)
}

fn read_change(reader: &mut Reader<'_>, earlier: &[Change]) -> Result<Change, RecordError> {
    let marks_of =
        |change: &Change| if let Change::Marks { marks, .. } = change { Some(marks.clone()) } else { None };
    Ok(match reader.get()? {
        NEW_ROW => Change::NewRow(Arc::new(reader.row_head()?)),
        MARKS => Change::Marks { row: reader.get()?, marks: reader.list()? },
        SAME_MARKS => Change::Marks {
            row: reader.get()?,
            marks: earlier.iter().rev().find_map(marks_of).ok_or(MALFORMED)?,
        },
        CANCELLED => Change::Cancelled { row: reader.get()?, marks: reader.list()? },
        EXCEPTIONS => {
            let (row, slice, sealed) = reader.get()?;
            Change::Exceptions { row, slice, sealed, posts: reader.list()? }
        }
        UNMARKS => {
            Change::Unmarks { namespace: reader.name()?, window: reader.window()?, posts: reader.list()? }
        }
        FUTURE_TIME => Change::FutureTime(reader.time()?),
        RECEIPT => Change::Receipt(reader.receipt()?),
        kind => return Err(RecordError::Newer("a change of kind", kind)),
    })
}
