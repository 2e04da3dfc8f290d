//! What is stored of a user, in figures.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::row::{Row, Slice};
use super::sealed::Sealed;
use super::view::View;
use super::{History, Namespace, Time, Window};

#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    /// The record with its key.
    pub stored_bytes: usize,
    /// The configured namespaces in which the user has live marks.
    pub namespaces: Vec<(Arc<str>, Summary)>,
    /// Marks that only the config keeps from being live.
    pub dormant: Vec<(Arc<str>, Summary)>,
    pub erased_at: Option<Time>,
    /// By namespace: when it was cleared, and how many unmarks it has.
    pub undos: Vec<(Arc<str>, Option<Time>, usize)>,
    pub request_ids: usize,
}

/// Some slices of a namespace.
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
    /// Each row comes with its slices, and the window after which they expire.
    fn of<'a>(rows: impl Iterator<Item = (&'a Row, &'a [Slice], Window)>, false_positive_rate: f64) -> Self {
        let mut all = Vec::new();
        for (row, slices, window) in rows {
            let mut tidy = row.clone();
            tidy.tidy();
            all.extend(slices.iter().map(|slice| SliceSummary {
                first_mark: slice.first,
                last_mark: slice.last,
                expires: window.after(slice.last),
                marks: tidy.list.count_within(slice.span())
                    + slice.sealed.iter().map(Sealed::marks).sum::<usize>(),
                sealed_marks:
                    slice.sealed.iter().filter_map(Sealed::filter).map(|f| f.marks() as usize).sum(),
            }));
        }
        all.retain(|slice| slice.marks > 0);
        all.sort_by_key(|slice| slice.first_mark);
        Self { slices: all, false_positive_rate }
    }

    pub fn marks(&self) -> usize {
        self.slices.iter().map(|slice| slice.marks).sum()
    }

    pub fn sealed_marks(&self) -> usize {
        self.slices.iter().map(|slice| slice.sealed_marks).sum()
    }
}

impl View<'_> {
    pub fn summary(&self) -> Summary {
        let rows = self.rows.iter().map(|live| (live.row, live.slices, live.window));
        Summary::of(rows, self.false_positive_rate())
    }
}

impl History {
    pub fn describe(&self, configured: &[Namespace], now: Time, stored_bytes: usize) -> Description {
        let has_marks = |(_, summary): &(_, Summary)| !summary.slices.is_empty();
        let live =
            configured.iter().map(|namespace| (namespace.name.clone(), self.view(namespace, now).summary()));

        let dormant = |name: &Arc<str>| {
            let window = configured.iter().find(|namespace| namespace.name == *name).map(|one| one.window);
            let rows = self.rows.to_read(name).map(|row| {
                let kept = row.live_slices(row.settings.window, now);
                let live = window.map_or(0, |window| row.live_slices(window, now).len());
                (row, &kept[..kept.len() - live], row.settings.window)
            });
            (name.clone(), Summary::of(rows, 0.0))
        };
        let stored: BTreeSet<_> = self.rows.iter().map(|row| &row.namespace).collect();

        let undo = |name: &Arc<str>| {
            let unmarks = self.undos.unmarks(name).map_or(0, |list| list.len());
            (name.clone(), self.undos.cleared_at(name), unmarks)
        };
        Description {
            stored_bytes,
            namespaces: live.filter(has_marks).collect(),
            dormant: stored.into_iter().map(dormant).filter(has_marks).collect(),
            erased_at: self.undos.erased_at,
            undos: self.undos.namespaces().collect::<BTreeSet<_>>().into_iter().map(undo).collect(),
            request_ids: self.receipts.iter().count(),
        }
    }
}
