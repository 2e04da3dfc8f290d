//! One time slice: it buffers marks in a list, then seals them into a filter.

use std::hint::black_box;
use std::sync::Arc;

use super::Time;
use super::namespace::Terms;
use crate::bloom::{BLOCK_BYTES, CostlyPost, Filter, Plan, PostHash, Salt, mix};

/// From this length, a list can be sealed without waiting for its slice to end.
pub(super) const FULL_LIST: usize = 4_096;

/// What a stored filter takes beside its blocks, near enough.
const FILTER_HEADER_BYTES: usize = 16;

/// A list up to this long is no larger than the smallest filter.
const TINY_LIST: usize = (BLOCK_BYTES + FILTER_HEADER_BYTES) / 8;

/// No `max_impressions` is higher, so a list need not count further.
pub(super) const MAX_RUN: u32 = 255;

/// The part of its remaining budget that the seal of an ended slice may spend.
/// The rest is for marks that arrive later still.
const ENDED_SHARE: f64 = 0.85;

/// A full list is sealed as if this many marks, plus as many as are sealed
/// already, were still to come. What is left then shrinks like `1 / marks`,
/// where a fixed share would shrink it exponentially.
const MARKS_TO_COME: f64 = 16_384.0;

/// What a seal needs beside the marks.
#[derive(Clone, Copy)]
pub(super) struct Sealing<'a> {
    pub terms: &'a Terms,
    pub salt: Salt,
    pub costly: &'a [CostlyPost],
}

/// Tells apart the users whose impressions a merge has brought together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Origin(pub u64);

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Slice {
    /// The earliest and the latest mark. Both lie in one grid cell.
    pub first: Time,
    pub last: Time,
    /// Set on a counted slice that was copied from another user.
    pub origin: Option<Origin>,
    /// When the lists last grew, while they wait for the sweep.
    pub waiting_since: Option<Time>,
    /// Sorted, and disjoint from `cold.list`.
    pub open: Arc<Vec<PostHash>>,
    pub cold: Option<Arc<Cold>>,
}

/// The part of a slice that a mark does not rewrite.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Cold {
    /// Sorted.
    pub list: Vec<PostHash>,
    pub filters: Vec<Arc<Filter>>,
}

/// How often a slice has a post.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Count {
    pub listed: u32,
    pub filtered: u32,
}

/// The key of a post's `n`-th impression. The first is the post itself, so
/// finding whether a post was seen at all costs one probe.
fn impression(post: PostHash, n: u32) -> PostHash {
    PostHash(post.0 ^ mix(u64::from(n - 1)))
}

/// How many impressions in a row, from the first, `has` finds.
fn run(post: PostHash, most: u32, has: impl Fn(PostHash) -> bool) -> u32 {
    (1..=most).take_while(|&n| has(impression(post, n))).count() as u32
}

impl Slice {
    pub fn empty(time: Time, origin: Option<Origin>) -> Self {
        Self { first: time, last: time, origin, waiting_since: None, open: Arc::default(), cold: None }
    }

    pub fn cold_list(&self) -> &[PostHash] {
        self.cold.as_ref().map_or(&[], |cold| &cold.list)
    }

    pub fn filters(&self) -> impl Iterator<Item = &Filter> {
        self.cold.iter().flat_map(|cold| &cold.filters).map(Arc::as_ref)
    }

    pub fn listed_marks(&self) -> usize {
        self.open.len() + self.cold_list().len()
    }

    pub fn sealed_marks(&self) -> usize {
        self.filters().map(|filter| filter.marks() as usize).sum()
    }

    pub fn marks(&self) -> usize {
        self.listed_marks() + self.sealed_marks()
    }

    pub fn lists(&self, key: PostHash) -> bool {
        self.open.binary_search(&key).is_ok() || self.cold_list().binary_search(&key).is_ok()
    }

    /// A "maybe" from this slice's own filters is as good as a mark, because it
    /// lasts exactly as long. One from another slice would not be.
    pub fn hides(&self, post: PostHash) -> bool {
        self.lists(post) || self.filters().any(|filter| filter.contains(post))
    }

    /// The lists and each filter number a post's impressions from 1. A new
    /// number thus never depends on a false positive, and a count is too high
    /// only if the one probe past a run's end is one. No run is followed past `most`.
    pub fn count(&self, post: PostHash, terms: &Terms, most: u32) -> Count {
        let most = if terms.counted { most } else { 1 };
        Count {
            listed: run(post, most, |key| self.lists(key)),
            filtered: self.filters().map(|filter| run(post, most, |key| filter.contains(key))).sum(),
        }
    }

    /// The sorted keys that one mark of `posts` adds.
    pub fn new_keys(&self, posts: &[PostHash], terms: &Terms) -> Vec<PostHash> {
        // The list is about to be copied anyway. One read of each cache line, in
        // order, spares the searches their misses, which would wait for one another.
        black_box(self.open.iter().step_by(8).fold(0, |any, key| any | key.0));
        let key = |&post: &PostHash| {
            if terms.counted {
                let seen = run(post, MAX_RUN, |key| self.lists(key));
                (seen < MAX_RUN).then(|| impression(post, seen + 1))
            } else {
                (!self.hides(post)).then_some(post)
            }
        };
        let mut keys: Vec<_> = posts.iter().filter_map(key).collect();
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    /// Adds sorted `keys` that the lists do not have.
    pub fn insert(&mut self, keys: &[PostHash], now: Time) {
        if keys.is_empty() {
            return;
        }
        // Keeps a batch of many entries linear; otherwise `History::compact` comes first.
        if self.open.len() >= 2 * FULL_LIST {
            self.settle();
        }
        self.open = Arc::new(united(&self.open, keys));
        if self.listed_marks() > TINY_LIST {
            self.waiting_since = Some(now);
        }
    }

    /// Moves the open list to the cold part as it is.
    pub fn settle(&mut self) {
        if !self.open.is_empty() {
            let list = united(self.cold_list(), &self.open);
            self.open = Arc::default();
            let filters = self.cold.as_ref().map(|cold| cold.filters.clone()).unwrap_or_default();
            self.cold = Some(Arc::new(Cold { list, filters }));
        }
    }

    /// Turns the lists into a filter, if the budget allows one that is smaller.
    /// Either way nothing stays open.
    pub fn seal(&mut self, sealing: Sealing<'_>, ended: bool) {
        self.settle();
        // The budget of a copied slice is its owner's to spend.
        if self.origin.is_some() {
            return;
        }
        let spent: f64 = (self.filters())
            .filter(|filter| filter.salt() == sealing.salt)
            .map(|filter| f64::from(filter.rate()))
            .sum();
        let list = self.cold_list();
        let share = if ended {
            ENDED_SHARE
        } else {
            (list.len() as f64 / (self.marks() as f64 + MARKS_TO_COME)).min(ENDED_SHARE)
        };
        let plan = Plan {
            salt: sealing.salt,
            rate: (sealing.terms.slice_budget() - spent) * share,
            max_bytes: (list.len() * 8).saturating_sub(FILTER_HEADER_BYTES),
            costly: sealing.costly,
        };
        if let (Some(filter), Some(cold)) = (Filter::build(list, &plan), &self.cold) {
            let filters = cold.filters.iter().cloned().chain([Arc::new(filter)]).collect();
            self.cold = Some(Arc::new(Cold { list: Vec::new(), filters }));
            self.waiting_since = None;
        }
    }
}

/// Merges two sorted, disjoint lists. Fastest when `few` is the shorter.
fn united(mut many: &[PostHash], few: &[PostHash]) -> Vec<PostHash> {
    let mut all = Vec::with_capacity(many.len() + few.len());
    for &key in few {
        let (smaller, rest) = many.split_at(many.partition_point(|&other| other < key));
        all.extend_from_slice(smaller);
        all.push(key);
        many = rest;
    }
    all.extend_from_slice(many);
    all
}
