//! When a record is worth a rewrite by the sweep.
//!
//! An active user's own writes compact the record for free. So the sweep waits until a
//! rewrite saves a good share of it, or until something has been there for too long.

use std::time::Duration;

use super::record::entry;
use super::sealed::Sealed;
use super::{Head, History, Time, Window};

/// What has expired stays at most this long, and so does an entry.
const GRACE: Duration = Duration::from_secs(86_400);

/// A rewrite has to save one part in this many.
const WORTHWHILE_PART: usize = 5;

/// About what each takes in the store. A seal leaves a little under half of a listed mark.
const RECORD_BYTES: usize = 64;
const SLICE_BYTES: usize = 12;
const LISTED_BYTES: usize = 10;
const SAVED_BY_SEAL: usize = 6;
const RECEIPT_BYTES: usize = 20;

impl History {
    /// When the sweep should next rewrite it, if nobody writes. A list is sealed after `quiet`.
    pub(super) fn due(&self, quiet: Duration) -> Time {
        let mut savings = Vec::with_capacity(64);
        for row in self.rows.iter() {
            for slice in &row.slices {
                let listed = row.list.count_within(slice.span());
                let sealed: usize = slice.sealed.iter().map(stored_bytes).sum();
                let mut bytes = SLICE_BYTES + LISTED_BYTES * listed + sealed;
                if let Some(at) = row.sealable_at(slice, quiet) {
                    let listed_by_format_1 = slice.sealed.iter().filter(|sealed| sealed.filter().is_none());
                    let saved =
                        SAVED_BY_SEAL * (listed + listed_by_format_1.map(Sealed::marks).sum::<usize>());
                    savings.push((at, saved));
                    bytes -= saved;
                }
                savings.push((row.settings.window.after(slice.last).next(), bytes));
            }
        }
        for unmarks in &self.undos.unmarks {
            let expiry = unmarks.list.last().map(|last| unmarks.window.after(last).next());
            savings.extend(expiry.map(|at| (at, LISTED_BYTES * unmarks.list.len())));
        }
        let receipts = self.receipts.iter();
        savings.extend(receipts.map(|one| (one.expiry().next(), RECEIPT_BYTES + one.answer.numbers().len())));
        savings.sort_unstable();

        let all = RECORD_BYTES + savings.iter().map(|(_, bytes)| bytes).sum::<usize>();
        let mut saved = 0;
        let worthwhile = savings.iter().find(|(_, bytes)| {
            saved += bytes;
            saved * WORTHWHILE_PART >= all
        });
        let overdue = self.first_expiry().map(|expiry| expiry.plus(GRACE));
        let empty = self.needed_until().map_or(Time(0), Time::next);
        worthwhile.map(|(at, _)| *at).into_iter().chain(overdue).fold(empty, Time::min)
    }
}

fn stored_bytes(sealed: &Sealed) -> usize {
    sealed.filter().map_or(LISTED_BYTES * sealed.marks(), |filter| filter.byte_len())
}

/// What the sweep has to do for a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Nothing,
    /// Read it, and rewrite it if that is worth it. Its entries may have put that off.
    Look,
    Rewrite,
}

impl Need {
    /// From the first bytes of the base, and of the first entry if there is one.
    pub fn of(base: &[u8], entry: Option<&[u8]>, now: Time, longest_window: Window) -> Self {
        // A record in an earlier format has no head, and moves to today's.
        let Some(Head { due, kept_for }) = Head::read(base) else { return Self::Rewrite };
        let is_too_old = |time: Time| time.plus(GRACE) <= now;
        if is_too_old(due)
            || kept_for.is_some_and(|kept_for| kept_for < longest_window)
            || entry.is_some_and(|start| entry::written_at(start).is_none_or(is_too_old))
        {
            Self::Rewrite
        } else if due <= now {
            Self::Look
        } else {
            Self::Nothing
        }
    }
}
