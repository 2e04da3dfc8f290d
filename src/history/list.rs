//! An exact set of posts, each with a time, that is cheap to clone and to add to.
//!
//! It is a few immutable runs, each in order and under half as long as the
//! one before. A run's index is built at its first search, and serves every
//! later call until the run is merged with another.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use super::Time;
use super::post_set::MULTIPLIER;
use crate::bloom::PostHash;

/// A mark or an unmark. They are in order by time, and then by post.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Listed {
    pub time: Time,
    pub post: PostHash,
}

/// The end of a chain. It is no place in any run.
const END: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
struct Bucket {
    /// Two bits for each post in the chain, which turn away nearly all others.
    sieve: u32,
    latest: u32,
}

/// Chains of places in a run, from later to earlier.
#[derive(Debug)]
struct Index {
    buckets: Box<[Bucket]>,
    earlier: Box<[u32]>,
    multiplier: u64,
    shift: u32,
}

impl Index {
    fn of(marks: &[Listed]) -> Self {
        let size = (marks.len() / 2).next_power_of_two().max(16);
        let mut index = Self {
            buckets: vec![Bucket { sieve: 0, latest: END }; size].into(),
            earlier: Box::default(),
            multiplier: *MULTIPLIER,
            shift: 64 - size.ilog2(),
        };
        let chain = |(place, mark): (usize, &Listed)| {
            let (bucket, bits) = index.locate(mark.post);
            index.buckets[bucket].sieve |= bits;
            std::mem::replace(&mut index.buckets[bucket].latest, place as u32)
        };
        index.earlier = marks.iter().enumerate().map(chain).collect();
        index
    }

    #[inline]
    fn locate(&self, post: PostHash) -> (usize, u32) {
        let bits = 1 << (post.0 % 32) | 1 << (post.0 / 32 % 32);
        ((post.0.wrapping_mul(self.multiplier) >> self.shift) as usize, bits)
    }

    /// The start of the chain that may hold `post`.
    #[inline]
    fn chain(&self, post: PostHash) -> Option<u32> {
        let (bucket, bits) = self.locate(post);
        let Bucket { sieve, latest } = self.buckets[bucket];
        (sieve & bits == bits).then_some(latest)
    }
}

#[derive(Debug)]
struct Run {
    marks: Vec<Listed>,
    index: OnceLock<Index>,
}

impl Run {
    fn new(marks: Vec<Listed>) -> Arc<Self> {
        Arc::new(Self { marks, index: OnceLock::new() })
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| Index::of(&self.marks))
    }

    fn times_from(&self, place: u32, post: PostHash) -> Times<'_> {
        Times { marks: &self.marks, earlier: &self.index().earlier, post, place }
    }

    fn within(&self, span: &RangeInclusive<Time>) -> &[Listed] {
        let from = &self.marks[self.marks.partition_point(|mark| mark.time < *span.start())..];
        &from[..from.partition_point(|mark| mark.time <= *span.end())]
    }
}

/// The times of one post in one run, latest first.
pub(super) struct Times<'a> {
    marks: &'a [Listed],
    earlier: &'a [u32],
    post: PostHash,
    place: u32,
}

impl Times<'_> {
    #[inline]
    fn next_place(&mut self) -> Option<usize> {
        loop {
            let place = self.place as usize;
            self.place = *self.earlier.get(place)?;
            if self.marks[place].post == self.post {
                return Some(place);
            }
        }
    }
}

impl Iterator for Times<'_> {
    type Item = Time;

    #[inline]
    fn next(&mut self) -> Option<Time> {
        self.next_place().map(|place| self.marks[place].time)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct List {
    /// None is empty.
    runs: Vec<Arc<Run>>,
    /// Whether it has grown since [`Self::tidy`].
    has_grown: bool,
}

impl PartialEq for List {
    fn eq(&self, other: &Self) -> bool {
        self.in_order() == other.in_order()
    }
}

impl List {
    /// `marks` are in order, and each is there once.
    pub fn of(marks: Vec<Listed>) -> Self {
        Self { runs: if marks.is_empty() { Vec::new() } else { vec![Run::new(marks)] }, has_grown: false }
    }

    pub fn len(&self) -> usize {
        self.runs.iter().map(|run| run.marks.len()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// With the indexes, built or not.
    pub fn heap_bytes(&self) -> usize {
        let index_bytes = |len: usize| 4 * len + 8 * (len / 2).next_power_of_two();
        self.runs.iter().map(|run| 224 + 16 * run.marks.capacity() + index_bytes(run.marks.len())).sum()
    }

    /// How many marks its next search has to index first.
    pub fn unindexed(&self) -> usize {
        self.runs.iter().filter(|run| run.index.get().is_none()).map(|run| run.marks.len()).sum()
    }

    /// The earliest time that is not before `since`.
    pub fn first_since(&self, since: Time) -> Option<Time> {
        self.runs.iter().filter_map(|run| Some(run.within(&(since..=Time::MAX)).first()?.time)).min()
    }

    /// The latest time that is not after `until`.
    pub fn last_until(&self, until: Time) -> Option<Time> {
        self.runs.iter().filter_map(|run| Some(run.within(&(Time::MIN..=until)).last()?.time)).max()
    }

    pub fn last(&self) -> Option<Time> {
        self.runs.iter().filter_map(|run| Some(run.marks.last()?.time)).max()
    }

    /// In no order.
    pub fn iter(&self) -> impl Iterator<Item = Listed> {
        self.runs.iter().flat_map(|run| run.marks.iter().copied())
    }

    pub fn in_order(&self) -> Cow<'_, [Listed]> {
        match &self.runs[..] {
            [run] => Cow::Borrowed(&run.marks),
            runs => Cow::Owned(merged(runs, &[])),
        }
    }

    /// In no order.
    pub fn within(&self, span: RangeInclusive<Time>) -> impl Iterator<Item = Listed> {
        self.runs.iter().flat_map(move |run| run.within(&span).iter().copied())
    }

    pub fn count_within(&self, span: RangeInclusive<Time>) -> usize {
        self.runs.iter().map(|run| run.within(&span).len()).sum()
    }

    /// The times of `post`, run by run.
    pub fn times(&self, post: PostHash) -> impl Iterator<Item = Times<'_>> {
        self.runs.iter().filter_map(move |run| Some(run.times_from(run.index().chain(post)?, post)))
    }

    pub fn latest(&self, post: PostHash) -> Option<Time> {
        self.times(post).filter_map(|mut times| times.next()).max()
    }

    pub fn has_post(&self, post: PostHash) -> bool {
        self.latest(post).is_some()
    }

    pub fn has(&self, mark: Listed) -> bool {
        // Most marks are later than all that came before them.
        self.runs.iter().any(|run| run.marks.last() >= Some(&mark) && run.marks.binary_search(&mark).is_ok())
    }

    /// [`Self::times`] for a batch: gives the index of each post that a run may have.
    #[inline]
    pub fn search(&self, posts: &[PostHash], mut visit: impl FnMut(usize, Times<'_>)) {
        for run in &self.runs {
            let index = run.index();
            for (number, &post) in posts.iter().enumerate() {
                if let Some(place) = index.chain(post) {
                    visit(number, Times { marks: &run.marks, earlier: &index.earlier, post, place });
                }
            }
        }
    }

    /// `marks` are in order, and none of them is here yet.
    pub fn add(&mut self, marks: &[Listed]) {
        let Some(first) = marks.first() else { return };
        self.has_grown = true;
        // The usual case while a record is read: nothing is shared or indexed yet.
        if let Some(run) = self.runs.last_mut().and_then(Arc::get_mut)
            && run.index.get().is_none()
            && run.marks.last() < Some(first)
        {
            run.marks.extend_from_slice(marks);
            self.end_with(self.runs.len() - 1, &[]);
        } else {
            self.end_with(self.runs.len(), marks);
        }
    }

    /// Makes one last run of `marks` and of the runs after the first `kept`. It takes in any
    /// run before it that would not be twice as long.
    fn end_with(&mut self, mut kept: usize, marks: &[Listed]) {
        let mut rest = marks.len() + self.runs[kept..].iter().map(|run| run.marks.len()).sum::<usize>();
        while kept > 0 && self.runs[kept - 1].marks.len() <= 2 * rest {
            kept -= 1;
            rest += self.runs[kept].marks.len();
        }
        if marks.is_empty() && kept + 1 == self.runs.len() {
            // The last run stays as it is.
            return;
        }
        let run = Run::new(merged(&self.runs[kept..], marks));
        self.runs.truncate(kept);
        self.runs.push(run);
    }

    /// Offers `take` the marks within `span`, and drops those it takes.
    pub fn remove_within(&mut self, span: RangeInclusive<Time>, mut take: impl FnMut(Listed) -> bool) {
        for run in self.runs.iter_mut().filter(|run| !run.within(&span).is_empty()) {
            let mut kept = run.marks.clone();
            kept.retain(|&mark| !(span.contains(&mark.time) && take(mark)));
            if kept.len() < run.marks.len() {
                kept.shrink_to_fit();
                *run = Run::new(kept);
            }
        }
        self.runs.retain(|run| !run.marks.is_empty());
    }

    pub fn remove_until(&mut self, until: Time) {
        self.remove_within(Time::MIN..=until, |_| true);
    }

    pub fn is_tidy(&self) -> bool {
        !self.has_grown
    }

    /// Makes one run, and keeps only the latest `most` marks of each post.
    pub fn tidy(&mut self, most: u8) {
        if !std::mem::take(&mut self.has_grown) || self.len() <= most.into() {
            return;
        }
        let run = Run::new(merged(&self.runs, &[]));
        let (marks, mut later) = (&run.marks, vec![0u8; run.marks.len()]);
        for (place, mark) in marks.iter().enumerate().rev() {
            if let Some(earlier) = run.times_from(run.index().earlier[place], mark.post).next_place() {
                later[earlier] = later[place].saturating_add(1);
            }
        }
        self.runs = vec![if later.iter().all(|&later| later < most) {
            run
        } else {
            let kept = marks.iter().zip(later).filter(|(_, later)| *later < most);
            Run::new(kept.map(|(mark, _)| *mark).collect::<Box<_>>().into())
        }];
    }
}

fn merged(runs: &[Arc<Run>], more: &[Listed]) -> Vec<Listed> {
    let parts = runs.iter().map(|run| &run.marks[..]).chain([more]);
    let mut marks = Vec::with_capacity(parts.clone().map(<[_]>::len).sum());
    parts.for_each(|part| marks.extend_from_slice(part));
    // The stable sort is linear on runs that follow one another.
    marks.sort();
    marks
}
