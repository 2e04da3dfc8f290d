//! Reading one namespace of a history at one moment.

use std::collections::HashMap;
use std::time::Duration;

use super::list::{Listed, Times};
use super::row::{Row, Slice};
use super::sealed::{Keys, Sealed};
use super::{Consulted, History, Namespace, Time};
use crate::bloom::{BloomFilter, FILTERS_A_PROBE, PostHash, Prober};

/// Above this count, following a post's marks costs more than finding its repeats in a batch.
const CHEAP_COUNT: u8 = 8;

/// What a namespace knows of one post.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sighting {
    /// Always 1 in a namespace that does not count.
    pub impressions: u8,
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

/// Some of one post's marks.
pub(super) struct Found<'a> {
    /// Bounds on the latest of them.
    pub first: Time,
    pub last: Time,
    place: Place<'a>,
}

enum Place<'a> {
    /// With the other times in that run, and the earliest that counts.
    Listed(Times<'a>, Time),
    Sealed(&'a Sealed, u8),
}

impl Found<'_> {
    /// How many there are, up to `most`, which is at least 1.
    fn count(self, post: PostHash, most: u8) -> u8 {
        match self.place {
            Place::Listed(earlier, since) => {
                1 + earlier.take(usize::from(most) - 1).take_while(|&time| time >= since).count() as u8
            }
            Place::Sealed(sealed, most_marks) => sealed.impressions(post, most.min(most_marks)),
        }
    }

    fn is_exact(&self) -> bool {
        !matches!(self.place, Place::Sealed(sealed, _) if sealed.filter().is_some())
    }
}

/// A post's marks, added up.
#[derive(Clone, Copy)]
pub(super) struct Tally {
    pub all: u8,
    exact: u8,
    first: Time,
    pub last: Time,
}

/// The marks of one namespace that are live.
pub struct View<'a> {
    pub(super) namespace: &'a Namespace,
    /// How many impressions hide a post.
    pub(super) threshold: u8,
    /// Each with its live slices, and the earliest time that counts in it.
    pub(super) rows: Vec<(&'a Row, &'a [Slice], Time)>,
    /// Those with a filter come first, by salt. Each has its row's most marks a post.
    pub(super) sealed: Vec<(&'a Sealed, u8)>,
    filters: Vec<&'a BloomFilter>,
    now: Time,
}

impl History {
    /// A window that has been shortened hides slices at once, but leaves them stored.
    pub fn view<'a>(&'a self, namespace: &'a Namespace, now: Time) -> View<'a> {
        self.view_since(namespace, None, now)
    }

    /// The namespace as one call wants it.
    pub fn consult<'a>(&'a self, consulted: &'a Consulted, now: Time) -> View<'a> {
        let view = self.view_since(&consulted.namespace, consulted.look_back, now);
        View { threshold: consulted.max_impressions.map_or(view.threshold, u8::from), ..view }
    }

    /// Only the marks within `look_back` count, and whole filters whose latest mark is.
    fn view_since<'a>(
        &'a self,
        namespace: &'a Namespace,
        look_back: Option<Duration>,
        now: Time,
    ) -> View<'a> {
        let look_back = look_back.filter(|&time| time < namespace.window.duration());
        let earliest = look_back.map_or(Time::MIN, |time| now.minus(time));
        let (mut rows, mut sealed) = (Vec::new(), Vec::new());
        for (_, row) in self.rows_of(&namespace.name) {
            let slices = row.live_slices(namespace.window, now);
            if let Some(oldest) = slices.first() {
                rows.push((row, slices, oldest.first.max(earliest)));
                let parts =
                    slices.iter().flat_map(|slice| &*slice.sealed).filter(|part| part.last >= earliest);
                sealed.extend(parts.map(|part| (part, row.settings.most_marks())));
            }
        }
        sealed
            .sort_by_key(|(part, _): &(&Sealed, _)| std::cmp::Reverse(part.filter().map(BloomFilter::salt)));
        let filters = sealed.iter().map_while(|(part, _)| part.filter()).collect();
        View { namespace, threshold: namespace.threshold(), rows, sealed, filters, now }
    }

    /// How many marks the next lookup in `namespace` has to index first.
    pub fn unindexed(&self, namespace: &Namespace) -> usize {
        let in_sealed = |sealed: &Sealed| match &sealed.keys {
            Keys::Exact(keys) => keys.unindexed(),
            Keys::Filter(_) => sealed.exceptions.unindexed(),
        };
        let in_row = |row: &Row| row.list.unindexed() + row.sealed().map(in_sealed).sum::<usize>();
        self.rows_of(&namespace.name).map(|(_, row)| in_row(row)).sum()
    }

    /// About how many lists and filters a post is looked up in.
    pub fn places(&self, namespace: &Namespace) -> usize {
        self.rows_of(&namespace.name).map(|(_, row)| 2 + row.sealed().count()).sum()
    }
}

impl View<'_> {
    pub fn summary(&self) -> Summary {
        let mut slices = Vec::new();
        for &(row, live, _) in &self.rows {
            let mut tidy = row.clone();
            tidy.tidy();
            slices.extend(live.iter().map(|slice| SliceSummary {
                first_mark: slice.first,
                last_mark: slice.last,
                expires: row.settings.window.min(self.namespace.window).after(slice.last),
                marks: tidy.list.count_within(slice.span())
                    + slice.sealed.iter().map(Sealed::marks).sum::<usize>(),
                sealed_marks:
                    slice.sealed.iter().filter_map(Sealed::filter).map(|f| f.marks() as usize).sum(),
            }));
        }
        slices.retain(|slice| slice.marks > 0);
        slices.sort_by_key(|slice| slice.first_mark);
        Summary { slices, false_positive_rate: self.false_positive_rate() }
    }

    /// The chance that some filter passes a post that was never marked.
    pub(super) fn false_positive_rate(&self) -> f64 {
        let rates = self.filters.iter().map(|filter| f64::from(filter.rate()));
        rates.fold(0.0, |any, rate| any + rate - any * rate)
    }

    /// One entry for each post that the namespace has, with its index.
    pub fn sightings(&self, posts: &[PostHash]) -> impl Iterator<Item = (usize, Sighting)> {
        let (threshold, counts) = (self.threshold, self.namespace.max_impressions.is_some());
        let tallies = self.tallies(posts, if counts { u8::MAX } else { 1 }).into_iter().enumerate();
        tallies.filter(|(_, tally)| tally.all > 0).map(move |(index, tally)| {
            let sighting = Sighting {
                impressions: tally.all,
                hidden: tally.all >= threshold,
                certain: tally.exact == tally.all || tally.exact >= threshold,
                last_seen_after: tally.first.min(self.now),
                // Times are stored rounded down to the microsecond.
                last_seen_before: tally.last.next().min(self.now),
            };
            (index, sighting)
        })
    }

    /// Counts each post's marks up to `most`. The work is bounded by the marks stored.
    pub(super) fn tallies(&self, posts: &[PostHash], most: u8) -> Vec<Tally> {
        if most <= CHEAP_COUNT {
            return self.tally_each(posts, most);
        }
        let (mut places, mut distinct) = (HashMap::with_capacity(posts.len()), Vec::new());
        let mut place_of = |&post| {
            *places.entry(post).or_insert_with(|| {
                distinct.push(post);
                distinct.len() - 1
            })
        };
        let places: Vec<_> = posts.iter().map(&mut place_of).collect();
        let tallies = self.tally_each(&distinct, most);
        places.into_iter().map(|place| tallies[place]).collect()
    }

    fn tally_each(&self, posts: &[PostHash], most: u8) -> Vec<Tally> {
        let mut tallies = vec![Tally { all: 0, exact: 0, first: Time::MIN, last: Time::MIN }; posts.len()];
        self.find(posts, |index, found| {
            let tally = &mut tallies[index];
            (tally.first, tally.last) = (tally.first.max(found.first), tally.last.max(found.last));
            if tally.all < most {
                let is_exact = found.is_exact();
                let count = found.count(posts[index], most - tally.all);
                tally.all += count;
                tally.exact += if is_exact { count } else { 0 };
            }
        });
        tallies
    }

    /// Whether a live list has a mark of this post less than `gap` from it.
    pub(super) fn lists_near(&self, mark: Listed, gap: Duration) -> bool {
        self.rows.iter().any(|&(row, _, since)| {
            // Behind as many later marks as can be counted, one more makes no difference.
            let times = row.list.times(mark.post).flat_map(|times| times.take(u8::MAX.into()));
            times
                .filter(|&time| time >= since)
                .any(|time| time.since(mark.time).max(mark.time.since(time)) < gap)
        })
    }

    /// Visits every list and filter that has one of `posts`, with that post's index. Exact ones come first.
    #[inline]
    pub(super) fn find(&self, posts: &[PostHash], mut visit: impl FnMut(usize, Found<'_>)) {
        for &(row, _, since) in &self.rows {
            row.list.search(posts, |index, mut times| {
                if let Some(time) = times.next().filter(|&time| time >= since) {
                    visit(index, Found { first: time, last: time, place: Place::Listed(times, since) });
                }
            });
        }
        let mut visit_sealed = |index: usize, &(sealed, most_marks): &(&Sealed, u8)| {
            if !sealed.exceptions.contains(posts[index]) {
                let Sealed { first, last, .. } = *sealed;
                visit(index, Found { first, last, place: Place::Sealed(sealed, most_marks) });
            }
        };
        for part in &self.sealed[self.filters.len()..] {
            if let Keys::Exact(keys) = &part.0.keys {
                keys.search(posts, |index, mut times| _ = times.next().map(|_| visit_sealed(index, part)));
            }
        }
        for (filters, parts) in self.filters.chunks(FILTERS_A_PROBE).zip(self.sealed.chunks(FILTERS_A_PROBE))
        {
            let mut hits = vec![0; posts.len()];
            Prober::best().probe(filters, posts, &mut hits);
            for (index, mut bits) in hits.into_iter().enumerate() {
                while bits != 0 {
                    visit_sealed(index, &parts[bits.trailing_zeros() as usize]);
                    bits &= bits - 1;
                }
            }
        }
    }
}
