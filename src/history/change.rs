//! What a write changes. An entry of a record is a list of these, and applying
//! them needs no config and no clock, after a write and on a load alike.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::list::Listed;
use super::receipts::Receipt;
use super::row::Row;
use super::{History, Time, Window};

/// Rows, slices and filters are named by their places, which only a new base upsets.
/// Every list is in time order.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Change {
    /// An empty one, after the others.
    NewRow(Arc<Row>),
    Marks {
        row: usize,
        marks: Vec<Listed>,
    },
    /// Listed marks that an unmark took away.
    Cancelled {
        row: usize,
        marks: Vec<Listed>,
    },
    Exceptions {
        row: usize,
        slice: usize,
        sealed: usize,
        posts: Vec<Listed>,
    },
    Unmarks {
        namespace: Arc<str>,
        window: Window,
        posts: Vec<Listed>,
    },
    FutureTime(Time),
    Receipt(Receipt),
}

/// What `changes` do to the count that [`super::MAX_MARKS`] limits.
pub(super) fn growth(changes: &[Change]) -> isize {
    let of_one = |change: &Change| match change {
        Change::Marks { marks: list, .. }
        | Change::Exceptions { posts: list, .. }
        | Change::Unmarks { posts: list, .. } => list.len() as isize,
        Change::Cancelled { marks, .. } => -(marks.len() as isize),
        Change::NewRow(_) | Change::FutureTime(_) | Change::Receipt(_) => 0,
    };
    changes.iter().map(of_one).sum()
}

/// Applies `changes`, which were planned for this history, as of `at`.
pub(super) fn apply(changes: &[Change], history: &mut History, at: Time) {
    let mut applier = Applier::new(history);
    changes.iter().for_each(|change| _ = applier.apply(change, at));
    applier.finish();
}

/// Applies changes to one history.
pub(super) struct Applier<'a> {
    history: &'a mut History,
    /// By row. Taking marks out copies a list, so that is done once, at the end.
    cancelled: BTreeMap<usize, Vec<Listed>>,
}

impl<'a> Applier<'a> {
    pub fn new(history: &'a mut History) -> Self {
        Self { history, cancelled: BTreeMap::new() }
    }

    /// `at` is when it was written. `None` if it names a place that is not there.
    pub fn apply(&mut self, change: &Change, at: Time) -> Option<()> {
        let History { rows, undos, receipts, .. } = &mut *self.history;
        match change {
            Change::NewRow(row) => rows.push(row.clone()),
            Change::Marks { row, marks } => rows.get_mut(*row)?.add(marks, at),
            Change::Cancelled { row, marks } => {
                rows.get(*row)?;
                self.cancelled.entry(*row).or_default().extend_from_slice(marks);
            }
            Change::Exceptions { row, slice, sealed, posts } => {
                let slice = rows.get_mut(*row)?.slices.get_mut(*slice)?;
                Arc::make_mut(&mut slice.sealed).get_mut(*sealed)?.exceptions.add(posts);
            }
            Change::Unmarks { namespace, window, posts } => undos.add_unmarks(namespace, *window, posts),
            Change::FutureTime(time) => undos.future_time = undos.future_time.max(Some(*time)),
            Change::Receipt(receipt) => receipts.add(receipt.clone()),
        }
        Some(())
    }

    pub fn finish(self) {
        for (place, marks) in self.cancelled {
            if let Some(row) = self.history.rows.get_mut(place) {
                row.list.remove(&marks);
            }
        }
    }
}
