//! What one user has really done, and so the least and the most that the engine may answer.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::*;

/// One impression, as it really happened.
#[derive(Clone)]
pub struct Seen {
    /// The same in every copy that a merge makes.
    id: u64,
    namespace: Arc<str>,
    post: u32,
    time: Time,
    written: Time,
    window: Duration,
    slice: Duration,
    is_exact: bool,
    may_be_sealed: bool,
    /// The contract allows it to be there or not.
    is_doubtful: bool,
    /// How much later than `time` it may have been dated.
    slack: Duration,
}

impl Seen {
    /// Whether it may stay after an unmark at `at`: a filter that spans that time goes on hiding.
    fn outlives_unmark(&mut self, at: Time) -> bool {
        self.is_doubtful |= self.time <= at;
        let latest = self.time.plus(self.slack);
        latest > at || (self.may_be_sealed && latest.plus(self.slice) > at)
    }
}

/// Bounds on what is stored of one post.
#[derive(Clone, Copy, Default)]
pub struct Bounds {
    pub fewest: usize,
    pub most: usize,
    /// The latest of the marks that must be there, and of those that may be.
    pub surely_seen: Option<Time>,
    pub perhaps_seen: Option<Time>,
    pub may_be_sealed: bool,
    pub is_roughly_dated: bool,
}

/// The date of an erasure, a clearing or an unmark, which is known only within these bounds
/// once the clock has stepped back, or it may have been forgotten.
#[derive(Clone, Copy, Default)]
pub struct Date {
    pub surely: Option<Time>,
    pub perhaps: Option<Time>,
}

impl Date {
    fn raise(&mut self, other: Self) {
        *self = Self { surely: self.surely.max(other.surely), perhaps: self.perhaps.max(other.perhaps) };
    }
}

#[derive(Clone, Default)]
pub struct Truth {
    seen: Vec<Seen>,
    erased: Date,
    cleared: HashMap<Arc<str>, Date>,
    unmarked: HashMap<(Arc<str>, u32), Date>,
    /// The latest `unmarked_at` that was ahead of the clock.
    claimed: HashMap<(Arc<str>, u32), Date>,
    /// By namespace, the latest `seen_at` that was accepted.
    pub latest_times: HashMap<Arc<str>, Time>,
    /// A mark after an unmark from a fast clock is dated after that, and so is a page after such a mark.
    marks_ahead_until: Option<Time>,
    pub has_merged: bool,
}

impl Truth {
    pub fn accept_time(&mut self, namespace: &Arc<str>, time: Option<Time>) {
        let latest = self.latest_times.entry(namespace.clone()).or_insert(Time::MIN);
        *latest = time.map_or(*latest, |time| time.max(*latest));
    }

    pub fn has_marks_ahead_of(&self, now: Time) -> bool {
        self.marks_ahead_until >= Some(now)
    }

    pub fn barrier(&self, namespace: &str) -> Date {
        let mut date = self.cleared.get(namespace).copied().unwrap_or_default();
        date.raise(self.erased);
        date
    }

    pub fn bounds(&self, namespace: &Namespace, now: Time) -> Vec<Bounds> {
        let mut all = vec![Bounds::default(); POSTS as usize];
        for seen in self.seen.iter().filter(|seen| seen.namespace == namespace.name) {
            let (bounds, end) =
                (&mut all[seen.post as usize], seen.time.plus(seen.window.min(namespace.window.duration())));
            if now <= end && !seen.is_doubtful {
                (bounds.fewest, bounds.surely_seen) =
                    (bounds.fewest + 1, bounds.surely_seen.max(Some(seen.time)));
            }
            if now < end.plus(seen.slice + seen.slack) {
                (bounds.most, bounds.perhaps_seen) =
                    (bounds.most + 1, bounds.perhaps_seen.max(Some(seen.time)));
                bounds.may_be_sealed |= seen.may_be_sealed;
                bounds.is_roughly_dated |= !seen.slack.is_zero();
            }
        }
        all
    }

    /// Each of `posts` is one impression, at its time.
    pub fn mark(
        &mut self,
        namespace: &Namespace,
        posts: impl IntoIterator<Item = (u32, Time)>,
        seen_at: Option<Time>,
        now: Time,
    ) {
        let mut earlier: HashMap<_, Vec<_>> = HashMap::new();
        for seen in self
            .seen
            .iter()
            .filter(|seen| namespace.min_impression_gap.is_some() && seen.namespace == namespace.name)
        {
            earlier.entry(seen.post).or_default().push(seen.clone());
        }
        let window = namespace.window.duration();
        // Only pages are dated after other posts' marks.
        let is_dragged = self.has_marks_ahead_of(now) && &*namespace.name == "served" && seen_at.is_none();
        for (post, mut time) in posts {
            let unmarked = self.unmarked.get(&(namespace.name.clone(), post)).copied().unwrap_or_default();
            let (mut slack, is_after_unmark) =
                (Duration::ZERO, seen_at.is_none() || seen_at > unmarked.perhaps);
            match unmarked.perhaps.filter(|&at| at >= time) {
                Some(at) if unmarked.surely == Some(at) => time = at.next(),
                Some(at) => slack = at.next().since(time),
                None => {}
            }
            if is_dragged {
                slack = MAX_SKEW + 2 * SECOND;
            }
            if time.plus(slack) > now.plus(Duration::from_millis(1)) {
                self.marks_ahead_until = self.marks_ahead_until.max(Some(time.plus(slack + SECOND)));
            }
            let distance = |seen: &Seen| seen.time.since(time).max(time.since(seen.time));
            let gap = namespace.min_impression_gap.unwrap_or_default();
            let is_near = |seen: &&Seen| distance(seen) < gap + seen.slack + slack;
            let near = || earlier.get(&post).into_iter().flatten().filter(is_near);
            let is_listed = |seen: &Seen| {
                distance(seen) + seen.slack + slack < gap
                    && !seen.is_doubtful
                    && !seen.may_be_sealed
                    && now <= seen.time.plus(seen.window.min(window))
            };
            if near().any(is_listed) || (seen_at.is_some() && seen_at <= unmarked.surely) {
                continue;
            }
            self.seen.push(Seen {
                id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
                namespace: namespace.name.clone(),
                post,
                time,
                written: now,
                window,
                slice: window / u32::from(namespace.slices),
                is_exact: namespace.exact,
                may_be_sealed: false,
                is_doubtful: near().next().is_some() || !is_after_unmark,
                slack,
            });
        }
        if self.seen.iter().filter(|seen| seen.namespace == namespace.name).count() >= 4_096 {
            self.seen.iter_mut().for_each(|seen| seen.may_be_sealed |= !seen.is_exact);
        }
    }

    /// Any write or sweep can seal a slice that has ended.
    pub fn may_have_sealed_by(&mut self, now: Time) {
        for seen in self.seen.iter_mut().filter(|seen| !seen.is_exact) {
            let slice = |time: Time| time.0 / seen.slice.as_micros() as i64;
            seen.may_be_sealed |= slice(seen.time) < slice(now) && seen.written.plus(HOUR) <= now;
        }
    }

    /// Without `at` it cancels every mark so far, and is dated `date`.
    pub fn unmark(
        &mut self,
        namespace: &Arc<str>,
        posts: &BTreeSet<u32>,
        at: Option<Time>,
        date: Date,
        now: Time,
    ) {
        // One that is not later than an unmark from a fast clock is a redelivery, or overtaken.
        let dates = posts.iter().filter_map(|&post| {
            let claimed = self.claimed.get(&(namespace.clone(), post)).copied().unwrap_or_default();
            let surely = date.surely.filter(|_| at.is_none() || at > claimed.perhaps);
            (at.is_none() || at > claimed.surely).then_some((post, Date { surely, ..date }))
        });
        let dates: HashMap<_, _> = dates.collect();
        self.seen.retain_mut(|seen| match dates.get(&seen.post).filter(|_| seen.namespace == *namespace) {
            Some(date) => at.is_some_and(|at| seen.outlives_unmark(at) || date.surely.is_none()),
            None => true,
        });
        for (post, mut date) in dates {
            if at > Some(now) {
                self.claimed.entry((namespace.clone(), post)).or_default().raise(date);
                date.surely = date.surely.min(Some(now));
            }
            self.unmarked.entry((namespace.clone(), post)).or_default().raise(date);
        }
    }

    pub fn clear(&mut self, namespace: &Arc<str>, date: Date) {
        self.seen.retain(|seen| seen.namespace != *namespace);
        self.unmarked.retain(|(name, _), _| name != namespace);
        self.claimed.retain(|(name, _), _| name != namespace);
        self.cleared.entry(namespace.clone()).or_default().raise(date);
    }

    pub fn erase(&mut self, mut erased: Date) {
        self.cleared.values().chain([&self.erased]).for_each(|&date| erased.raise(date));
        *self = Self { erased, ..Self::default() };
    }

    pub fn merge(&mut self, source: &Self) {
        // A list that the source has sealed since an earlier merge becomes a filter here too.
        let sealed: HashSet<_> =
            source.seen.iter().filter(|seen| seen.may_be_sealed).map(|seen| seen.id).collect();
        self.seen.iter_mut().for_each(|seen| seen.may_be_sealed |= sealed.contains(&seen.id));
        let have: HashSet<_> = self.seen.iter().map(|seen| seen.id).collect();
        for mut seen in source.seen.iter().filter(|seen| !have.contains(&seen.id)).cloned() {
            let unmarked =
                self.unmarked.get(&(seen.namespace.clone(), seen.post)).copied().unwrap_or_default();
            let (barrier, spread) =
                (self.barrier(&seen.namespace), if seen.may_be_sealed { seen.slice } else { Duration::ZERO });
            // A filter that began before an erasure is left out whole, and one that spans a clearing is kept.
            seen.is_doubtful |= Some(seen.time.minus(spread)) <= self.erased.perhaps
                || Some(seen.time) <= barrier.perhaps.max(unmarked.perhaps);
            let latest = Some(seen.time.plus(seen.slack));
            let may_stay =
                latest > self.erased.surely && latest.map(|time| time.plus(spread)) > barrier.surely;
            if may_stay && unmarked.surely.is_none_or(|at| seen.outlives_unmark(at)) {
                self.seen.push(seen);
            }
        }
        source.latest_times.iter().for_each(|(namespace, &time)| self.accept_time(namespace, Some(time)));
        self.marks_ahead_until = self.marks_ahead_until.max(source.marks_ahead_until);
        self.has_merged = true;
    }

    /// What has been past its time may be gone, even if the clock steps back.
    pub fn pass_time(&mut self, now: Time) {
        self.seen.iter_mut().for_each(|seen| seen.is_doubtful |= seen.time.plus(seen.window) < now);
        self.seen.retain(|seen| now < seen.time.plus(seen.window + seen.slice + 2 * DAY));
        let barriers = self.cleared.values_mut().chain([&mut self.erased]).map(|date| (date, 2 * DAY));
        let shortest_window = |name: &str| if name == "served" { DAY } else { 2 * DAY };
        for (date, kept_for) in barriers.chain(
            self.unmarked
                .iter_mut()
                .chain(&mut self.claimed)
                .map(|((name, _), date)| (date, shortest_window(name))),
        ) {
            date.surely.take_if(|at| at.plus(kept_for) < now);
        }
    }
}
