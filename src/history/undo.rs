//! Taking marks back: unmarking, clearing a namespace, and erasing a user.
//!
//! No bit is ever cleared. An unmarked post leaves the lists, and joins the exceptions of
//! each filter that matches it.

use std::sync::Arc;

use super::change::Change;
use super::draft::Draft;
use super::list::{List, Listed};
use super::post_set::distinct;
use super::row::Row;
use super::undos::{CLAIMED_TIMES, FUTURE_TIMES, Undos};
use super::{History, MAX_SKEW, Namespace, Refusal, Time, Window};
use crate::bloom::PostHash;

impl Draft<'_> {
    /// Cancels the marks of `posts` up to `at`, or else every one so far. Like a
    /// mark, an unmark is ignored if it is too old, or not after an erasure.
    ///
    /// A time ahead of the clock counts as now, or as the latest that a mark has claimed, so that
    /// the marks of a correct clock count again. Its own time is kept to know a redelivery by.
    pub fn unmark(
        &mut self,
        namespaces: &[Namespace],
        posts: &[PostHash],
        at: Option<Time>,
    ) -> Result<(), Refusal> {
        let (history, now) = (self.history(), self.now());
        if at > Some(now.plus(MAX_SKEW)) {
            return Err(Refusal::FromTheFuture);
        } else if posts.is_empty() {
            return Ok(());
        }
        let mut changes = Vec::new();
        for Namespace { name, window, .. } in namespaces {
            let rows = || history.rows.stored_in(name);
            let time = match at {
                Some(at) => at.min(history.undos.future_time_in(name).map_or(now, |time| time.max(now))),
                None => History::latest(history.rows.to_read(name), now),
            };
            // The window may have been shortened only for a while.
            let window = rows().map(|(_, row)| row.settings.window).fold(*window, Window::max);
            if window.after(time) < now || at.is_some() && at <= history.undos.barrier(name) {
                continue;
            }
            let claimed = history.undos.claimed_times(name).filter(|_| at.is_some());
            let is_news = |&post: &PostHash| claimed.is_none_or(|claimed| claimed.latest(post) < at);
            let dated = |post| Listed { time: at.unwrap_or(Time::MAX), post };
            let until = List::of(distinct(posts).filter(is_news).map(dated).collect());
            rows().for_each(|(place, row)| row.cancel(place, &until, &mut changes));
            let known = history.undos.unmarks(name);
            let new =
                until.iter().filter(|unmark| known.and_then(|list| list.latest(unmark.post)) < Some(time));
            let posts: Vec<_> = new.map(|unmark| Listed { time, ..unmark }).collect();
            if !posts.is_empty() {
                changes.push(Change::Unmarks { namespace: name.clone(), window, posts });
            }
            if at > Some(now) && !until.is_empty() {
                let namespace = format!("{CLAIMED_TIMES}{name}").into();
                changes.push(Change::Unmarks { namespace, window, posts: until.iter().collect() });
            }
        }
        self.change_within_limit(changes)
    }

    /// Drops one namespace's marks, and ignores those dated up to now from then on.
    pub fn clear(&mut self, namespace: &str) {
        let History { rows, undos, .. } = self.history();
        let at = self.date_of_undoing(rows.to_read(namespace), undos.future_time_in(namespace));
        let at = undos.barrier(namespace).map_or(at, |older| older.max(at));

        let History { rows, undos, .. } = self.rewrite();
        rows.retain(|row| *row.namespace != *namespace);
        undos.unmarks.retain(|unmarks| unmarks.namespace.trim_start_matches(CLAIMED_TIMES) != namespace);
        undos.clearings.retain(|(name, _)| **name != *namespace);
        undos.clearings.push((namespace.into(), at));
    }

    /// Leaves only the time of the erasure, and the hashes of the remembered request ids.
    pub fn erase(&mut self) {
        let History { salt, rows, undos, receipts } = self.history();
        let at = self.date_of_undoing(rows.iter().map(Arc::as_ref), undos.future_time);
        let erased_at = Some(undos.barriers().fold(at, Time::max));
        let undos = Undos { erased_at, kept_for: undos.kept_for, ..Undos::default() };
        *self.rewrite() = History { undos, receipts: receipts.erased(), ..History::new(*salt) };
    }

    /// Not before any `seen_at` that it undoes, so that a producer whose clock is fast
    /// cannot bring back what it had sent.
    fn date_of_undoing<'a>(&self, rows: impl Iterator<Item = &'a Row>, future_time: Option<Time>) -> Time {
        let latest = History::latest(rows, self.now());
        future_time.map_or(latest, |time| time.min(self.now().plus(MAX_SKEW)).max(latest))
    }
}

impl History {
    /// Whether anything is stored of `namespace`.
    pub(super) fn has_namespace(&self, namespace: &str) -> bool {
        self.rows.stored_in(namespace).next().is_some()
            || self.undos.namespaces().any(|name| **name == *namespace)
    }

    /// Plans to remember that `namespace` has accepted a time ahead of the clock.
    pub(super) fn note_future_time(&self, namespace: &str, time: Time, plan: &mut Vec<Change>) {
        if self.undos.noted_future_time(namespace) < Some(time) {
            plan.push(Change::FutureTime(time));
            plan.push(Change::Unmarks {
                namespace: format!("{FUTURE_TIMES}{namespace}").into(),
                window: Window::SECOND,
                posts: [Listed { time, post: PostHash(0) }].into(),
            });
        }
    }
}

impl Row {
    /// Plans to cancel what is known to be no later than its post's unmark. A filter that spans
    /// that time stays as it is: in doubt, hide. `unmarks` has each post once.
    pub(super) fn cancel(&self, row: usize, unmarks: &List, plan: &mut Vec<Change>) {
        // From the shorter side, since a user can have very many short rows.
        let mut marks: Vec<_> = if self.list.len() < unmarks.len() {
            self.list.iter().filter(|mark| unmarks.latest(mark.post) >= Some(mark.time)).collect()
        } else {
            let cancelled = |Listed { time: until, post }| {
                let times = self.list.times(post).flatten().filter(move |&time| time <= until);
                times.map(move |time| Listed { time, post })
            };
            unmarks.iter().flat_map(cancelled).collect()
        };
        marks.sort_unstable();
        plan.extend((!marks.is_empty()).then_some(Change::Cancelled { row, marks }));

        for (slice, parts) in self.slices.iter().map(|slice| &slice.sealed).enumerate() {
            for (sealed, part) in parts.iter().enumerate() {
                let matching = unmarks.within(part.last..=Time::MAX).filter(|unmark| part.has(unmark.post));
                let posts: Vec<_> = matching.map(|unmark| Listed { time: part.last, ..unmark }).collect();
                plan.extend((!posts.is_empty()).then_some(Change::Exceptions { row, slice, sealed, posts }));
            }
        }
    }
}
