//! Sealing: when a slice's list turns into a filter, and how.

use std::sync::Arc;
use std::time::Duration;

use super::budget::{self, Occasion};
use super::list::List;
use super::row::{Row, Slice};
use super::sealed::{Keys, Sealed, numbered};
use super::{History, Time};
use crate::bloom::{BLOCK_BYTES, BloomFilter, CostlyPost, Plan, PostHash, Salt};

/// From this length, a list can be sealed without waiting for its slice to end.
const FULL_LIST: usize = 4_096;

/// What a stored filter takes beside its blocks, near enough.
const FILTER_HEADER_BYTES: usize = 16;

/// The hashes of a list up to this long are no larger than the smallest filter.
const TINY_LIST: usize = (BLOCK_BYTES + FILTER_HEADER_BYTES) / 8;

/// Gives a namespace's costly posts, by its name.
pub type CostlyIn<'a> = &'a dyn Fn(&str) -> &'a [CostlyPost];

impl Row {
    /// The budget of a copy is its owner's to spend.
    fn may_seal(&self) -> bool {
        self.settings.rate > 0.0 && !self.is_copy()
    }

    /// How many times over its slices' lists are full.
    pub(super) fn full_lists(&self, full: usize) -> usize {
        if !self.may_seal() || self.list.len() < full {
            return 0;
        }
        self.slices.iter().map(|slice| self.list.count_within(slice.span()) / full).sum()
    }

    /// A slice waits for the sweep only if a seal could make it smaller.
    pub(super) fn stop_needless_waits(&mut self) {
        let may_seal = self.may_seal();
        for slice in self.slices.iter_mut().filter(|slice| slice.waiting_since.is_some()) {
            let is_long_list = |sealed: &Sealed| sealed.filter().is_none() && sealed.marks() > TINY_LIST;
            let is_long =
                self.list.count_within(slice.span()) > TINY_LIST || slice.sealed.iter().any(is_long_list);
            slice.waiting_since.take_if(|_| !(may_seal && is_long));
        }
    }

    /// When `slice` will have ended, and have had no mark for `quiet`.
    pub(super) fn sealable_at(&self, slice: &Slice, quiet: Duration) -> Option<Time> {
        Some(slice.waiting_since?.plus(quiet).max(self.settings.cell(slice.first).end().next()))
    }

    /// Turns the slice's lists into filters, where the budget allows one that is smaller.
    fn seal(&mut self, index: usize, salt: Salt, costly: &[CostlyPost], on: Occasion) {
        let (slice, settings) = (&mut self.slices[index], &self.settings);
        let build = |mut keys: Vec<PostHash>, sealed: &[Sealed]| {
            keys.sort_unstable();
            keys.dedup();
            let rate = budget::rate(settings, salt, sealed, keys.len(), on);
            let max_bytes = (keys.len() * 8).saturating_sub(FILTER_HEADER_BYTES);
            BloomFilter::build(&keys, &Plan { salt, rate, max_bytes, costly }).map(Keys::Filter)
        };

        let mut sealed = slice.sealed.to_vec();
        for place in (0..sealed.len()).filter(|_| on == Occasion::SliceEnded) {
            if let Keys::Exact(keys) = &sealed[place].keys
                && let Some(filter) = build(keys.iter().map(|key| key.post).collect(), &sealed)
            {
                sealed[place].keys = filter;
            }
        }
        let marks: Vec<_> = self.list.within(slice.span()).collect();
        let times = || marks.iter().map(|mark| mark.time);
        let posts = marks.iter().map(|mark| mark.post).collect();
        if let Some(keys) = build(if settings.counted { numbered(posts, u8::MAX) } else { posts }, &sealed)
            && let (Some(first), Some(last)) = (times().min(), times().max())
        {
            sealed.push(Sealed {
                first,
                last,
                generation: slice.generation,
                keys,
                exceptions: List::default(),
            });
            slice.generation = slice.generation.saturating_add(1);
            slice.waiting_since = None;
            self.list.remove_within(slice.span(), |_| true);
        }
        slice.sealed = sealed.into();
    }
}

impl History {
    /// A heavy user's lists are full later, since each filter costs every candidate a probe.
    pub(super) fn full_list(&self) -> usize {
        (self.marks() / 12).clamp(FULL_LIST, 4 * FULL_LIST)
    }

    /// Whether any list could be full, which is much quicker to tell.
    pub(super) fn has_long_list(&self) -> bool {
        self.rows.iter().any(|row| row.list.len() >= FULL_LIST)
    }

    pub(super) fn has_full_list(&self) -> bool {
        self.has_long_list() && self.rows.iter().any(|row| row.full_lists(self.full_list()) > 0)
    }

    pub(super) fn seal_full(&mut self, costly: CostlyIn<'_>) {
        let full = self.full_list();
        self.seal(costly, Occasion::ListFull, |row, slice| row.list.count_within(slice.span()) >= full);
    }

    /// Seals the slices that have ended and have had no mark for `quiet`, so that a
    /// backfill in any order seals each slice once. Gives whether there were any.
    pub(super) fn seal_ended(&mut self, now: Time, quiet: Duration, costly: CostlyIn<'_>) -> bool {
        let is_due = |row: &Row, slice: &Slice| row.sealable_at(slice, quiet).is_some_and(|at| at <= now);
        self.seal(costly, Occasion::SliceEnded, is_due)
    }

    fn seal(&mut self, costly: CostlyIn<'_>, on: Occasion, is_due: impl Fn(&Row, &Slice) -> bool) -> bool {
        let mut were_any = false;
        for row in self.rows.iter_mut().filter(|row| row.may_seal()) {
            for index in 0..row.slices.len() {
                if is_due(row, &row.slices[index]) {
                    let (costly, row) = (costly(&row.namespace), Arc::make_mut(row));
                    row.seal(index, self.salt, costly, on);
                    row.slices[index].waiting_since.take_if(|_| on == Occasion::SliceEnded);
                    were_any = true;
                }
            }
        }
        were_any
    }
}
