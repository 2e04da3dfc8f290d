//! Reading one namespace of a history at one moment.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use super::list::{List, Listed, Times};
use super::post_set::distinct;
use super::sealed::Sealed;
use super::timeline::Timeline;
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

/// Some of one post's marks.
pub(super) struct Found<'a> {
    /// Bounds on the latest of them.
    pub first: Time,
    pub last: Time,
    place: Place<'a>,
}

enum Place<'a> {
    /// With the earlier times in that run.
    Listed(Times<'a>),
    Sealed(&'a Sealed),
}

impl Found<'_> {
    /// Gives `each` the times of the latest `most` of them since `since`, with how many have each time.
    /// Sealed ones have their filter's latest. `most` is at least 1.
    fn times(self, post: PostHash, most: u8, since: Time, mut each: impl FnMut(Time, u8)) {
        match self.place {
            Place::Listed(earlier) => {
                each(self.last, 1);
                earlier
                    .take(usize::from(most) - 1)
                    .take_while(|&time| time >= since)
                    .for_each(|time| each(time, 1));
            }
            Place::Sealed(sealed) => each(sealed.last, sealed.impressions(post, most)),
        }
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
    pub(super) timeline: Option<&'a Timeline>,
    /// The earliest time that counts.
    pub(super) since: Time,
    /// Those whose latest mark counts, by salt.
    pub(super) sealed: Vec<&'a Sealed>,
    /// The bits of each of those.
    filters: Vec<&'a BloomFilter>,
    pub(super) now: Time,
}

impl History {
    /// The configured window decides, whatever window a mark was made under.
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
        let since = now.minus(namespace.window.duration().min(look_back.unwrap_or(Duration::MAX)));
        let timeline = self.timeline(&namespace.name);
        let stored = timeline.map_or(&[][..], |timeline| &timeline.filters);
        let mut sealed: Vec<_> =
            stored[stored.partition_point(|sealed| sealed.last < since)..].iter().collect();
        sealed.sort_by_key(|sealed| sealed.bits.salt());
        let filters = sealed.iter().map(|sealed| &sealed.bits).collect();
        View { namespace, threshold: namespace.threshold(), timeline, since, sealed, filters, now }
    }
}

impl View<'_> {
    /// They also have marks from before `since`.
    pub(super) fn lists(&self) -> impl Iterator<Item = &List> {
        self.timeline.into_iter().flat_map(Timeline::counted_lists)
    }

    pub(super) fn has_marks(&self) -> bool {
        !self.sealed.is_empty() || self.lists().any(|list| list.last() >= Some(self.since))
    }

    /// The chance that some filter passes a post that was never marked.
    pub(super) fn false_positive_rate(&self) -> f64 {
        let rates = self.filters.iter().map(|filter| f64::from(filter.rate()));
        rates.fold(0.0, |any, rate| any + rate - any * rate)
    }

    /// One entry for each post that the namespace has, with its index.
    pub fn sightings(&self, posts: &[PostHash]) -> impl Iterator<Item = (usize, Sighting)> {
        let (threshold, counts) = (self.threshold, self.namespace.counts());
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

    /// For each of `posts` that is hidden, the last moment at which it is, if nobody writes.
    pub fn hidden_until(&self, posts: &[PostHash]) -> HashMap<PostHash, Time> {
        let posts: Vec<_> = distinct(posts).collect();
        let mut expiries = Vec::new();
        self.find(&posts, |index, found| {
            found.times(posts[index], self.threshold, self.since, |time, count| {
                expiries.push((index, Reverse(self.namespace.window.after(time)), count))
            })
        });
        expiries.sort_unstable();
        let until = |own: &[(usize, Reverse<Time>, u8)]| {
            let mut live = 0u8;
            let (index, at, _) = own.iter().find(|(.., count)| {
                live = live.saturating_add(*count);
                live >= self.threshold
            })?;
            Some((posts[*index], at.0))
        };
        expiries.chunk_by(|a, b| a.0 == b.0).filter_map(until).collect()
    }

    /// Counts each post's marks up to `most`. The work is bounded by the marks stored.
    pub(super) fn tallies(&self, posts: &[PostHash], most: u8) -> Vec<Tally> {
        if most <= CHEAP_COUNT || posts.len() == 1 {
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
                let is_exact = matches!(found.place, Place::Listed(_));
                found.times(posts[index], most - tally.all, self.since, |_, count| {
                    tally.all += count;
                    tally.exact += if is_exact { count } else { 0 };
                });
            }
        });
        tallies
    }

    /// Whether a live list has a mark of this post less than `gap` from it.
    pub(super) fn lists_near(&self, mark: Listed, gap: Duration) -> bool {
        // Behind as many later marks as can be counted, one more makes no difference.
        let runs = self.lists().flat_map(|list| list.times(mark.post));
        let mut times = runs.flat_map(|times| times.take(u8::MAX.into()));
        times.any(|time| time >= self.since && time.since(mark.time).max(mark.time.since(time)) < gap)
    }

    /// Visits every list and filter that has one of `posts`, with that post's index. Lists come first.
    #[inline]
    pub(super) fn find(&self, posts: &[PostHash], mut visit: impl FnMut(usize, Found<'_>)) {
        for list in self.lists() {
            list.search(posts, |index, mut times| {
                if let Some(time) = times.next().filter(|&time| time >= self.since) {
                    visit(index, Found { first: time, last: time, place: Place::Listed(times) });
                }
            });
        }
        for (filters, parts) in self.filters.chunks(FILTERS_A_PROBE).zip(self.sealed.chunks(FILTERS_A_PROBE))
        {
            let mut hits = vec![0; posts.len()];
            Prober::best().probe(filters, posts, &mut hits);
            for (index, mut bits) in hits.into_iter().enumerate() {
                while bits != 0 {
                    let sealed = parts[bits.trailing_zeros() as usize];
                    if !sealed.exceptions.has_post(posts[index]) {
                        visit(
                            index,
                            Found { first: sealed.first, last: sealed.last, place: Place::Sealed(sealed) },
                        );
                    }
                    bits &= bits - 1;
                }
            }
        }
    }
}
