//! Merging one user's history into another's.

use std::sync::Arc;

use super::namespace::Terms;
use super::slice::{Origin, Slice};
use super::{History, MAX_MARKS, Time, UserFull};
use crate::bloom::mix;

impl History {
    /// Adds what `source` has seen, keeping its times. A repeat adds only what is new.
    ///
    /// Plain slices of one cell are united. Counted ones are kept apart by
    /// origin: both users number their impressions from 1, so a union would give
    /// the larger count where the sum is right.
    pub fn merge(&mut self, source: &Self, now: Time) -> Result<(), UserFull> {
        let mut merged = self.clone();
        for row in &source.rows {
            for slice in &row.slices {
                let origin = row.terms.counted.then(|| slice.origin.unwrap_or(source.origin()));
                let expired = row.terms.window.after(slice.last) < now;
                if expired || self.erased_since(slice.first) || origin == Some(self.origin()) {
                    continue;
                }
                let copy = Slice { origin, ..slice.clone() };
                let target = merged.row_mut(&row.namespace, &row.terms).slice_covering(&copy);
                absorb(target, slice, &row.terms, now);
            }
        }
        if merged.marks() > MAX_MARKS {
            return Err(UserFull);
        }
        *self = merged;
        Ok(())
    }

    /// Changes with each erasure, after which the numbering of impressions starts over.
    fn origin(&self) -> Origin {
        Origin(self.salt.0 ^ self.erasure.map_or(0, |erasure| mix(erasure.at.0 as u64)))
    }
}

/// Filters are copied whole, never ORed: that would need equal sizes and salts,
/// and would raise the rate far above the sum of the two.
fn absorb(target: &mut Slice, source: &Slice, terms: &Terms, now: Time) {
    // Two seals of the same posts give equal filters, and each stands for an impression.
    let mut unmatched: Vec<_> = target.cold.iter().flat_map(|cold| cold.filters.clone()).collect();
    for filter in source.cold.iter().flat_map(|cold| &cold.filters) {
        match unmatched.iter().position(|have| have == filter) {
            Some(index) => _ = unmatched.swap_remove(index),
            None => Arc::make_mut(target.cold.get_or_insert_default()).filters.push(filter.clone()),
        }
    }
    let known = |&key: &_| if terms.counted { target.lists(key) } else { target.hides(key) };
    let mut keys: Vec<_> =
        source.open.iter().chain(source.cold_list()).copied().filter(|key| !known(key)).collect();
    keys.sort_unstable();
    target.insert(&keys, now);
}
