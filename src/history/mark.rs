//! Marking posts: as seen, or as held for a page.

use std::sync::Arc;

use super::change::Change;
use super::draft::Draft;
use super::list::Listed;
use super::post_set::distinct;
use super::row::{Origin, Row};
use super::{History, MAX_MARKS, MAX_SKEW, Namespace, Page, Refusal, Rules, Time};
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
    /// Its window had already passed.
    TooOld,
    /// It is not later than the user's erasure, or the namespace's clearing.
    Erased,
}

impl Draft<'_> {
    pub fn mark_all(&mut self, entries: &[Marks]) -> Vec<Result<Outcome, Refusal>> {
        // Once for all of them, since each time costs the whole record.
        if self.marks() + entries.iter().map(|entry| entry.posts.len()).sum::<usize>() >= MAX_MARKS {
            self.trim();
        }
        entries.iter().map(|entry| self.mark(entry)).collect()
    }

    /// A time ahead of now counts as now.
    fn mark(&mut self, &Marks { ref namespace, ref posts, seen_at }: &Marks) -> Result<Outcome, Refusal> {
        let namespace = namespace.as_ref().ok_or(Refusal::UnknownNamespace)?;
        let (now, undos) = (self.now(), &self.history().undos);
        let time = seen_at.map_or(now, |time| time.min(now));
        if seen_at > Some(now.plus(MAX_SKEW)) {
            return Err(Refusal::FromTheFuture);
        } else if seen_at.is_some() && seen_at <= undos.barrier(&namespace.name) {
            return Ok(Outcome::Erased);
        } else if namespace.window.after(time) < now {
            return Ok(Outcome::TooOld);
        }
        if !posts.is_empty() {
            let mut changes = Vec::new();
            self.list(
                namespace,
                distinct(posts).map(|post| Listed { time, post }).collect(),
                seen_at,
                &mut changes,
            );
            if let Some(time) = seen_at.filter(|&time| time > now) {
                self.history().note_future_time(&namespace.name, time, &mut changes);
            }
            self.change_within_limit(changes)?;
        }
        Ok(Outcome::Recorded)
    }

    /// Marks a page in its hold, and each quota's key in that quota's namespace, as one step.
    /// The posts are dated a microsecond apart, so that refills go round all of them in turn.
    pub fn hold(&mut self, rules: &Rules, page: &Page) -> Result<(), Refusal> {
        let Some(hold) = rules.hold().filter(|_| !page.held.is_empty()) else { return Ok(()) };
        let start = History::latest(self.history().rows.to_read(&hold.name), self.now());
        let date = |&(place, post): &(u32, _)| Listed {
            time: Time(start.0.saturating_add(1 + i64::from(place))),
            post,
        };
        let mut changes = Vec::new();
        self.list(hold, page.held.iter().map(date).collect(), None, &mut changes);
        for (namespace, keys) in &page.spent {
            let marks = keys.iter().map(|&post| Listed { time: self.now(), post }).collect();
            self.list(namespace, marks, None, &mut changes);
        }
        self.change_within_limit(changes)
    }

    /// Plans to list those of `marks` that an unmark does not cancel, and that count.
    fn list(
        &self,
        namespace: &Namespace,
        mut marks: Vec<Listed>,
        seen_at: Option<Time>,
        plan: &mut Vec<Change>,
    ) {
        let history = self.history();
        // Only a time from a fast clock can be compared with another.
        if let Some(claimed) = history.undos.claimed_times(&namespace.name)
            && seen_at > Some(self.now())
        {
            marks.retain(|mark| seen_at > claimed.latest(mark.post));
        }
        if let Some(unmarks) = history.undos.unmarks(&namespace.name) {
            marks.retain_mut(|mark| {
                unmarks.latest(mark.post).is_none_or(|unmarked_at| {
                    // A mark that stays is dated after the unmark, or a merge or a redelivery would cancel it.
                    mark.time = mark.time.max(unmarked_at.next());
                    seen_at.is_none_or(|time| time > unmarked_at)
                })
            });
            marks.sort_by_key(|mark| mark.time);
        }
        if let Some(gap) = namespace.min_impression_gap {
            let view = history.view(namespace, self.now());
            marks.retain(|&mark| !view.lists_near(mark, gap));
        }
        if marks.is_empty() {
            return;
        }

        let settings = namespace.slice_settings();
        let mut rows = history.rows.stored_in(&namespace.name);
        let row = rows.find(|(_, row)| row.settings == settings && !row.is_copy()).map(|(place, _)| place);
        let row = row.unwrap_or_else(|| {
            let planned = plan.iter().filter(|change| matches!(change, Change::NewRow(_))).count();
            let origin = settings.counted.then_some(Origin { id: self.context.nonce, is_copy: false });
            plan.push(Change::NewRow(Arc::new(Row::new(namespace.name.clone(), settings, origin))));
            history.rows.len() + planned
        });
        plan.push(Change::Marks { row, marks });
    }
}
