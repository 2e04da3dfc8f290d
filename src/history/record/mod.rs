//! The stored form of a history: a base, then an entry for each later write.
//! `docs/format.md` gives the layout.

mod base;
mod codec;
pub(super) mod entry;
pub mod envelope;
mod format1;

use std::time::Duration;

pub use base::Head;
pub use envelope::RecordError;

use super::draft::{Draft, ToStore};
use super::{Context, History, Op, Refusal, Reply, Time};
use crate::bloom::Salt;
use codec::{Reader, Writer};

/// A base below this size is simply written again.
const SMALL_BASE: usize = 512;

/// About what a store needs to keep an entry, beside its bytes.
const ENTRY_OVERHEAD: usize = 48;

/// Bounds the time that one load keeps a store busy.
const MOST_ENTRIES: usize = 32_768;

/// A history together with what is known of its stored form.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub history: History,
    base_len: usize,
    entries_len: usize,
    entries: usize,
    /// Of the last entry, or else of the base. `None` if no entry can follow: the
    /// record is absent, or in an earlier format.
    checksum: Option<u32>,
}

/// What turns one stored record into the next.
#[derive(Debug, PartialEq, Eq)]
pub enum Write {
    Entry(Vec<u8>),
    /// It takes the place of the old base and its entries.
    Base(Vec<u8>),
    Removal,
}

/// What some ops come to.
pub struct Applied {
    /// One for each op. They hold once `next` is stored.
    pub replies: Vec<Result<Reply, Refusal>>,
    /// `None` if nothing has to be stored.
    pub next: Option<(Record, Write)>,
}

impl Record {
    /// The record of a user who has none stored.
    pub fn absent(salt: Salt) -> Self {
        Self { history: History::new(salt), base_len: 0, entries_len: 0, entries: 0, checksum: None }
    }

    fn of_base(history: History, base: &[u8]) -> Self {
        let checksum = base.last_chunk().copied().map(u32::from_le_bytes);
        Self { history, base_len: base.len(), entries_len: 0, entries: 0, checksum }
    }

    pub fn decode(salt: Salt, base: &[u8], entries: &[u8]) -> Result<Self, RecordError> {
        match envelope::open(base)? {
            (1, hot) => {
                let record = Self::of_base(format1::read(salt, hot, entries)?, base);
                Ok(Self { entries_len: entries.len(), checksum: None, ..record })
            }
            (_, content) => Self::of_base(Reader::new(content).base(salt)?, base).with_entries(entries),
        }
    }

    /// Takes in the entries that follow those it has.
    pub fn with_entries(mut self, entries: &[u8]) -> Result<Self, RecordError> {
        let checksum = self.checksum.as_mut().ok_or(RecordError::Damaged("it has entries without a base"))?;
        self.entries += entry::apply(entries, &mut self.history, checksum)?;
        self.entries_len += entries.len();
        Ok(self)
    }

    pub fn stored_len(&self) -> usize {
        self.base_len + self.entries_len
    }

    /// The same history as a base alone, in today's format.
    pub fn folded(mut self) -> Vec<u8> {
        self.history.tidy();
        self.encode(&self.history)
    }

    /// Applies `ops` in order, as one commit.
    pub fn apply<'a>(&self, ops: impl IntoIterator<Item = &'a Op>, context: &Context<'_>) -> Applied {
        let mut draft = Draft::new(self.history.clone(), *context);
        let replies = ops.into_iter().map(|op| op.apply(&mut draft)).collect();
        Applied { replies, next: self.next(draft) }
    }

    fn next(&self, draft: Draft<'_>) -> Option<(Self, Write)> {
        let context = draft.context;
        let (mut history, to_store) = draft.finish();
        if let ToStore::Nothing = to_store {
            return None;
        }
        if let (ToStore::Entry(changes), Some(mut checksum)) = (to_store, self.checksum)
            && self.base_len >= SMALL_BASE
            && !self.is_filled_by(&history)
        {
            let entry = entry::write(&changes, context.now, &mut checksum);
            let (entries, entries_len) = (self.entries + 1, self.entries_len + entry.len());
            // Folding at half the base makes a write cost three times its entry, for a user of any size.
            let is_short = 2 * (entries_len + entries * ENTRY_OVERHEAD) < self.base_len;
            if is_short && entries <= MOST_ENTRIES {
                let next =
                    Self { history, base_len: self.base_len, entries_len, entries, checksum: Some(checksum) };
                return Some((next, Write::Entry(entry)));
            }
        }
        history.compact(&context);
        if history.needed_until().is_none() {
            return (self.base_len > 0).then(|| (Self::absent(history.salt), Write::Removal));
        }
        let base = self.encode(&history);
        Some((Self::of_base(history, &base), Write::Base(base)))
    }

    /// Whether a list has just become full. One whose seal found no budget is tried again at twice that length.
    fn is_filled_by(&self, next: &History) -> bool {
        if !next.has_long_list() {
            return false;
        }
        let full = next.full_list();
        let full_lists =
            |history: &History| history.rows.iter().map(|row| row.full_lists(full)).sum::<usize>();
        full_lists(next) > full_lists(&self.history)
    }

    /// `due` leaves out the time that a slice has to be quiet, which is a setting.
    fn encode(&self, history: &History) -> Vec<u8> {
        encode(history, history.due(Duration::ZERO), self.stored_len() + 256)
    }
}

/// The base of `history`, which is expected to take about `len` bytes.
pub(super) fn encode(history: &History, due: Time, len: usize) -> Vec<u8> {
    envelope::wrap(len, |bytes| Writer { bytes, previous: Time(0) }.base(history, due))
}
