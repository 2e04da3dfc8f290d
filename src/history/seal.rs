//! Sealing: when a slice's list turns into a filter, and how.

use std::time::Duration;

use super::budget::{self, Occasion};
use super::list::List;
use super::row::{Row, Slice};
use super::sealed::{Keys, Sealed, numbered};
use super::{Context, History, Time};
use crate::bloom::{BLOCK_BYTES, BloomFilter, CostlyPost, Plan, PostHash, Salt};

/// From this length, a list can be sealed without waiting for its slice to end.
pub(super) const FULL_LIST: usize = 4_096;

/// What a stored filter takes beside its blocks, near enough.
const FILTER_HEADER_BYTES: usize = 16;

/// The hashes of a list up to this long are no larger than the smallest filter.
const TINY_LIST: usize = (BLOCK_BYTES + FILTER_HEADER_BYTES) / 8;

/// Gives a namespace's costly posts, by its name.
pub type CostlyIn<'a> = &'a dyn Fn(&str) -> &'a [CostlyPost];

impl Row {
    /// The budget of a copy is its owner's to spend.
    pub(super) fn may_seal(&self) -> bool {
        self.settings.rate > 0.0 && !self.is_copy()
    }

    /// How many times over its slices' lists are full.
    pub(super) fn full_lists(&self, full: usize) -> usize {
        if !self.may_seal() || self.list.len() < full {
            return 0;
        }
        self.slices.iter().map(|slice| self.list.count_within(slice.span()) / full).sum()
    }

    /// A slice waits to be sealed only if a seal could make it smaller.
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

    pub(super) fn has_ended(&self, slice: &Slice, context: &Context<'_>) -> bool {
        self.sealable_at(slice, context.quiet).is_some_and(|at| at <= context.now)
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

    /// Seals the slices that have ended and gone quiet, and the lists that are full.
    pub(super) fn seal(&mut self, context: &Context<'_>) {
        let (full, salt) = (self.full_list(), self.salt);
        let occasion = |row: &Row, slice: &Slice| {
            if row.has_ended(slice, context) {
                return Some(Occasion::SliceEnded);
            }
            (row.list.len() >= full && row.list.count_within(slice.span()) >= full)
                .then_some(Occasion::ListFull)
        };
        let is_due =
            |row: &Row| row.may_seal() && row.slices.iter().any(|slice| occasion(row, slice).is_some());
        self.rows.update(is_due, |row| {
            for index in 0..row.slices.len() {
                if let Some(on) = occasion(row, &row.slices[index]) {
                    row.seal(index, salt, (context.costly)(&row.namespace), on);
                    // One that found no budget is not tried again.
                    row.slices[index].waiting_since.take_if(|_| on == Occasion::SliceEnded);
                }
            }
        });
    }
}
