//! Reading one namespace of a history at one moment.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use super::list::{Listed, Times};
use super::post_set::distinct;
use super::row::{Row, Slice};
use super::sealed::{Keys, Sealed};
use super::{Consulted, History, Namespace, Time, Window};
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

/// The part of a row that counts.
pub(super) struct LiveRow<'a> {
    pub row: &'a Row,
    pub slices: &'a [Slice],
    /// The earliest time that counts in its list.
    pub since: Time,
    /// The shorter of the row's own and the configured one.
    pub window: Window,
}

#[derive(Clone, Copy)]
pub(super) struct LiveSealed<'a> {
    pub sealed: &'a Sealed,
    /// Of one post.
    pub most_marks: u8,
    expires: Time,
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
    Listed(&'a LiveRow<'a>, Times<'a>),
    Sealed(&'a LiveSealed<'a>),
}

impl Found<'_> {
    /// How many there are, up to `most`, which is at least 1.
    fn count(self, post: PostHash, most: u8) -> u8 {
        match self.place {
            Place::Listed(live, earlier) => {
                1 + earlier.take(usize::from(most) - 1).take_while(|&time| time >= live.since).count() as u8
            }
            Place::Sealed(live) => live.sealed.impressions(post, most.min(live.most_marks)),
        }
    }

    /// Gives `each` the last moments of the latest `most` of them, with how many end at each.
    fn expiries(self, post: PostHash, most: u8, mut each: impl FnMut(Time, u8)) {
        match self.place {
            Place::Listed(live, earlier) => {
                let times = [self.last].into_iter().chain(earlier).take(most.into());
                let slices =
                    times.take_while(|&time| time >= live.since).filter_map(|time| live.row.slice_at(time));
                slices.for_each(|slice| each(live.window.after(slice.last), 1));
            }
            Place::Sealed(live) => each(live.expires, self.count(post, most)),
        }
    }

    fn is_exact(&self) -> bool {
        !matches!(self.place, Place::Sealed(live) if live.sealed.filter().is_some())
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
    pub(super) rows: Vec<LiveRow<'a>>,
    /// Those with a filter come first, by salt.
    pub(super) sealed: Vec<LiveSealed<'a>>,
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
        for row in self.rows.to_read(&namespace.name) {
            let window = namespace.window.min(row.settings.window);
            let slices = row.live_slices(window, now);
            let Some(oldest) = slices.first() else { continue };
            rows.push(LiveRow { row, slices, since: oldest.first.max(earliest), window });
            for slice in slices {
                let (most_marks, expires) = (row.settings.most_marks(), window.after(slice.last));
                let recent = slice.sealed.iter().filter(|sealed| sealed.last >= earliest);
                sealed.extend(recent.map(|sealed| LiveSealed { sealed, most_marks, expires }));
            }
        }
        sealed.sort_by_key(|live: &LiveSealed<'_>| Reverse(live.sealed.filter().map(BloomFilter::salt)));
        let filters = sealed.iter().map_while(|live| live.sealed.filter()).collect();
        View { namespace, threshold: namespace.threshold(), rows, sealed, filters, now }
    }
}

impl View<'_> {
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

    /// For each of `posts` that is hidden, the last moment at which it is, if nobody writes.
    pub fn hidden_until(&self, posts: &[PostHash]) -> HashMap<PostHash, Time> {
        let posts: Vec<_> = distinct(posts).collect();
        let mut expiries = Vec::new();
        self.find(&posts, |index, found| {
            found.expiries(posts[index], self.threshold, |at, count| {
                expiries.push((index, Reverse(at), count))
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
        self.rows.iter().any(|&LiveRow { row, since, .. }| {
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
        for live in &self.rows {
            live.row.list.search(posts, |index, mut times| {
                if let Some(time) = times.next().filter(|&time| time >= live.since) {
                    visit(index, Found { first: time, last: time, place: Place::Listed(live, times) });
                }
            });
        }
        let mut visit_sealed = |index: usize, live: &LiveSealed<'_>| {
            let Sealed { first, last, ref exceptions, .. } = *live.sealed;
            if !exceptions.contains(posts[index]) {
                visit(index, Found { first, last, place: Place::Sealed(live) });
            }
        };
        for part in &self.sealed[self.filters.len()..] {
            if let Keys::Exact(keys) = &part.sealed.keys {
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
