//! Reading one namespace of a history at one moment.

use std::collections::HashMap;
use std::time::Duration;

use super::namespace::Terms;
use super::slice::{MAX_RUN, Slice};
use super::{History, Namespace, Time};
use crate::bloom::{PostHash, Prober};

/// What a namespace knows of one post.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sighting {
    /// Always 1 in a namespace that does not count.
    pub impressions: u32,
    pub hidden: bool,
    /// Whether exact lists alone give this verdict.
    pub certain: bool,
    /// Bounds on the latest mark of the post, neither in the future.
    pub last_seen_after: Time,
    pub last_seen_before: Time,
}

/// The live slices of a namespace.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub slices: Vec<SliceSummary>,
    pub false_positive_rate: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SliceSummary {
    pub first_mark: Time,
    pub last_mark: Time,
    pub expires: Time,
    pub marks: usize,
    pub sealed_marks: usize,
}

impl Summary {
    pub fn marks(&self) -> usize {
        self.slices.iter().map(|slice| slice.marks).sum()
    }

    pub fn sealed_marks(&self) -> usize {
        self.slices.iter().map(|slice| slice.sealed_marks).sum()
    }
}

/// The slices of one namespace that are live.
pub struct View<'a> {
    pub(super) namespace: &'a Namespace,
    slices: Vec<(&'a Terms, &'a Slice)>,
    now: Time,
}

impl History {
    /// A window that has been shortened hides slices at once, but leaves them stored.
    pub fn view<'a>(&'a self, namespace: &'a Namespace, now: Time) -> View<'a> {
        let mut slices = Vec::new();
        for row in self.rows.iter().filter(|row| row.namespace == namespace.name) {
            let window = row.terms.window.min(namespace.window);
            let live = row.slices.iter().filter(|slice| now <= window.after(slice.last));
            slices.extend(live.map(|slice| (&row.terms, slice)));
        }
        View { namespace, slices, now }
    }
}

impl<'a> View<'a> {
    pub fn summary(&self) -> Summary {
        let describe = |&(terms, slice): &(&Terms, &Slice)| SliceSummary {
            first_mark: slice.first,
            last_mark: slice.last,
            expires: terms.window.min(self.namespace.window).after(slice.last),
            marks: slice.marks(),
            sealed_marks: slice.sealed_marks(),
        };
        let mut slices: Vec<_> = self.slices.iter().map(describe).collect();
        slices.sort_by_key(|slice| slice.first_mark);
        Summary { slices, false_positive_rate: self.false_positive_rate() }
    }

    /// The chance that some filter passes a post that was never marked.
    pub(super) fn false_positive_rate(&self) -> f64 {
        let rates = self.slices().flat_map(Slice::filters).map(|filter| f64::from(filter.rate()));
        rates.fold(0.0, |any, rate| any + rate - any * rate)
    }

    /// One entry for each post that the namespace has, with its index.
    pub fn sightings(&self, posts: &[PostHash]) -> impl Iterator<Item = (usize, Sighting)> {
        self.sightings_up_to(posts, MAX_RUN)
    }

    /// Which posts the namespace hides.
    pub(super) fn hidden(&self, posts: &[PostHash]) -> Vec<bool> {
        let threshold = self.namespace.threshold();
        if threshold == 1 {
            return self.found(posts);
        }
        let mut hidden = vec![false; posts.len()];
        self.sightings_up_to(posts, threshold).for_each(|(index, sighting)| hidden[index] = sighting.hidden);
        hidden
    }

    /// Counts each distinct post once, so that the work is bounded by the marks stored.
    fn sightings_up_to(&self, posts: &[PostHash], most: u32) -> impl Iterator<Item = (usize, Sighting)> {
        let mut counted = HashMap::new();
        let found = self.found(posts).into_iter().enumerate().filter(|(_, found)| *found);
        found.filter_map(move |(index, _)| {
            let sighting = counted.entry(posts[index]).or_insert_with(|| self.sighting(posts[index], most));
            Some((index, (*sighting)?))
        })
    }

    /// Raises `latest[i]` to the time of the latest mark in any slice that has `posts[i]`.
    pub(super) fn recency(&self, posts: &[PostHash], latest: &mut [Option<Time>]) {
        for &(terms, slice) in &self.slices {
            let found = View { slices: vec![(terms, slice)], ..*self }.found(posts);
            for (latest, _) in latest.iter_mut().zip(found).filter(|(_, found)| *found) {
                *latest = (*latest).max(Some(slice.last));
            }
        }
    }

    fn sighting(&self, post: PostHash, most: u32) -> Option<Sighting> {
        let (mut listed, mut all, mut latest) = (0u32, 0u32, None);
        for (terms, slice) in &self.slices {
            let count = slice.count(post, terms, most);
            if count.listed + count.filtered > 0 {
                listed = listed.saturating_add(count.listed);
                all = all.saturating_add(count.listed + count.filtered);
                let (first, last) = latest.unwrap_or((slice.first, slice.last));
                latest = Some((first.max(slice.first), last.max(slice.last)));
            }
        }
        let (first, last) = latest?;
        let threshold = self.namespace.threshold();
        Some(Sighting {
            impressions: if self.namespace.max_impressions.is_some() { all } else { 1 },
            hidden: all >= threshold,
            certain: listed == all || listed >= threshold,
            last_seen_after: first.min(self.now),
            // Times are stored rounded down to the microsecond.
            last_seen_before: last.plus(Duration::from_micros(1)).min(self.now),
        })
    }

    /// Which posts any slice has at least once.
    fn found(&self, posts: &[PostHash]) -> Vec<bool> {
        let mut found = vec![false; posts.len()];
        let mut filters: Vec<_> = self.slices().flat_map(Slice::filters).collect();
        filters.sort_by_key(|filter| filter.salt());
        Prober::best().probe(&filters, posts, &mut found);

        let lists = self.slices().flat_map(|slice| [slice.open.as_slice(), slice.cold_list()]);
        search_lists(&lists.filter(|list| !list.is_empty()).collect::<Vec<_>>(), posts, &mut found);
        found
    }

    fn slices(&self) -> impl Iterator<Item = &'a Slice> {
        self.slices.iter().map(|&(_, slice)| slice)
    }
}

/// Sets `found[i]` if a list has `posts[i]`.
fn search_lists(lists: &[&[PostHash]], posts: &[PostHash], found: &mut [bool]) {
    let listed: usize = lists.iter().map(|list| list.len()).sum();
    if listed == 0 {
        return;
    }
    let search = |post| lists.iter().any(|list| list.binary_search(post).is_ok());
    let posts = posts.iter().zip(found);
    // A binary search costs about as much as setting 16 bits of the sieve.
    if listed > 16 * lists.len() * posts.len() {
        posts.for_each(|(post, found)| *found = *found || search(post));
        return;
    }
    // One bit for each listed hash turns away nearly all posts without a search.
    let mut sieve = vec![0u64; listed.next_power_of_two().max(64)];
    let shift = 64 - sieve.len().ilog2();
    let place = |post: &PostHash| ((post.0 >> shift) as usize, 1u64 << (post.0 % 64));
    for (word, bit) in lists.iter().flat_map(|list| list.iter().map(place)) {
        sieve[word] |= bit;
    }
    for (post, found) in posts {
        let (word, bit) = place(post);
        if sieve[word] & bit != 0 {
            *found |= search(post);
        }
    }
}
