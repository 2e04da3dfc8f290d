//! Marking posts as seen.

use super::change::Change;
use super::draft::Draft;
use super::list::Listed;
use super::timeline::Kind;
use super::{MAX_MARKS, MAX_SKEW, Namespace, Refusal, Time};
use crate::bloom::PostHash;

/// Posts that one user saw at one time.
pub struct Marks {
    /// `None` if it is not configured here. A retry may still have been recorded elsewhere.
    pub namespace: Option<Namespace>,
    pub posts: Vec<PostHash>,
    /// `None` is now.
    pub seen_at: Option<Time>,
}

/// What became of a mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Recorded,
    /// Its window had already passed, or it is from before the horizon.
    TooOld,
    /// It is not later than the user's erasure, or the namespace's clearing.
    Erased,
}

impl Draft<'_> {
    pub fn mark_all(&mut self, entries: &[Marks], kind: Kind) -> Vec<Result<Outcome, Refusal>> {
        // Once for all of them, since each time costs the whole record.
        if self.marks() + entries.iter().map(|entry| entry.posts.len()).sum::<usize>() >= MAX_MARKS {
            self.trim();
        }
        entries.iter().map(|entry| self.mark(entry, kind)).collect()
    }

    fn mark(&mut self, entry: &Marks, kind: Kind) -> Result<Outcome, Refusal> {
        let namespace = entry.namespace.as_ref().ok_or(Refusal::UnknownNamespace)?;
        let (mut marks, outcome) = match entry.seen_at {
            None => (self.date_marks(namespace, &entry.posts), Outcome::Recorded),
            Some(time) if time > self.now().plus(MAX_SKEW) => return Err(Refusal::FromTheFuture),
            Some(time) if Some(time) <= self.history().wiped_until(&namespace.name) => {
                return Ok(Outcome::Erased);
            }
            Some(time) if Some(time) < namespace.horizon => return Ok(Outcome::TooOld),
            Some(time) if namespace.window.after(time) < self.context.proven_now => {
                return Ok(Outcome::TooOld);
            }
            Some(time) => {
                // One that is too old only by a clock that is not proven yet is stored all the same.
                let is_live = self.now() <= namespace.window.after(time);
                let marks = self.new_marks(namespace, &entry.posts, time);
                (marks, if is_live { Outcome::Recorded } else { Outcome::TooOld })
            }
        };
        marks.sort_unstable();
        marks.dedup();

        let mut uncounted = Vec::new();
        if let Some(gap) = namespace.min_impression_gap {
            let view = self.history().view(namespace, self.now());
            uncounted = marks.extract_if(.., |mark| view.lists_near(*mark, gap)).collect();
        }
        let mut plan = Vec::new();
        self.plan_marks(namespace, kind, marks, &mut plan);
        // Where nothing is sealed, the mark that it was near goes on telling.
        if !namespace.exact {
            self.plan_marks(namespace, Kind::Uncounted, uncounted, &mut plan);
        }
        self.change(plan).map(|()| outcome)
    }

    /// The marks of `posts` at `time` that are not here yet, and that no unmark covers.
    fn new_marks(&self, namespace: &Namespace, posts: &[PostHash], time: Time) -> Vec<Listed> {
        let mut marks: Vec<_> = posts.iter().map(|&post| Listed { time, post }).collect();
        if let Some(timeline) = self.history().timeline(&namespace.name).filter(|one| time <= one.latest()) {
            marks.retain(|&mark| !timeline.is_unmarked(mark) && !timeline.has(mark, namespace.counts()));
        }
        marks
    }

    /// The earliest time for an undated mark in `namespace`. It is after the erasure and the
    /// clearing, so that it counts, and after every merge, so that it stays this user's own.
    pub fn earliest_date(&self, namespace: &Namespace) -> Time {
        let history = self.history();
        let merges = history.links.accounts.iter().map(|link| link.merged_at);
        merges.chain(history.wiped_until(&namespace.name)).map(Time::next).fold(self.now(), Time::max)
    }

    /// Dates each post now, or just after what would keep it from counting.
    fn date_marks(&self, namespace: &Namespace, posts: &[PostHash]) -> Vec<Listed> {
        let earliest = self.earliest_date(namespace);
        let timeline =
            self.history().timeline(&namespace.name).filter(|timeline| earliest <= timeline.latest());
        let date = |post: PostHash| {
            let Some(timeline) = timeline else { return earliest };
            let time = timeline
                .unmarks
                .latest(post)
                .map_or(earliest, |unmarked_at| earliest.max(unmarked_at.next()));
            let is_taken = timeline.has(Listed { time, post }, namespace.counts());
            if is_taken { timeline.latest_mark_of(post).next() } else { time }
        };
        posts.iter().map(|&post| Listed { time: date(post), post }).collect()
    }

    pub fn plan_marks(&self, namespace: &Namespace, kind: Kind, marks: Vec<Listed>, plan: &mut Vec<Change>) {
        if !marks.is_empty() {
            self.plan_window(namespace, plan);
            plan.push(Change::Marks { namespace: namespace.name.clone(), kind, marks });
        }
    }
}
