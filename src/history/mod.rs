//! One user's history: lists, slices, the rate budget, selection and the record
//! format. Everything here is pure, with time as an argument.

mod budget;
mod change;
mod draft;
pub mod fuzzing;
mod list;
mod merge;
mod namespace;
mod post_set;
mod query;
mod receipts;
mod record;
mod row;
mod seal;
mod sealed;
mod select;
mod snapshot;
#[cfg(test)]
mod tests;
mod time;
mod undone;
mod unmark;
mod view;

use std::sync::Arc;
use std::time::Duration;

pub use draft::{Draft, Moment, Outcome};
pub use namespace::{FALSE_POSITIVE_RATES, Namespace, SLICES};
pub use query::{Cause, Consulted, Covered, Dropped, Page, Query, Quota, Related, Rules};
pub use receipts::{Answer, Recalled, RequestId, ReusedRequestId, Rpc, TAKES_KEPT};
pub use record::{Head, Record, RecordError, Write, envelope};
pub use snapshot::{Part, PartKeys, SnapshotNamespace};
pub use time::{Time, Window};
pub use view::{Sighting, SliceSummary, Summary};

use crate::bloom::Salt;
use receipts::Receipts;
use row::Row;
use undone::Undone;

/// The most marks and unmarks a user can have stored, all namespaces together.
pub const MAX_MARKS: usize = 1_000_000;

/// A `seen_at` up to this far ahead is put down to clock skew.
pub const MAX_SKEW: Duration = Duration::from_secs(300);

/// The write would take the user past [`MAX_MARKS`], and changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UserFull;

/// Everything known about one user. Clones share their rows.
#[derive(Clone, Debug, PartialEq)]
pub struct History {
    salt: Salt,
    rows: Vec<Arc<Row>>,
    undone: Undone,
    receipts: Receipts,
}

impl History {
    fn new(salt: Salt) -> Self {
        Self { salt, rows: Vec::new(), undone: Undone::default(), receipts: Receipts::default() }
    }

    /// What counts toward [`MAX_MARKS`].
    pub fn marks(&self) -> usize {
        let unmarks = self.undone.unmarks.iter().map(|unmarks| unmarks.list.len());
        self.rows.iter().map(|row| row.marks()).chain(unmarks).sum()
    }

    /// About what this takes on the heap.
    pub fn heap_bytes(&self) -> usize {
        let unmarks = self.undone.unmarks.iter().map(|unmarks| 96 + unmarks.list.heap_bytes());
        self.rows.iter().map(|row| row.heap_bytes()).chain(unmarks).sum::<usize>()
            + self.receipts.heap_bytes()
    }

    /// The last moment at which anything here matters. `None` if there is nothing.
    pub fn needed_until(&self) -> Option<Time> {
        let rows =
            self.rows.iter().filter_map(|row| Some(row.settings.window.after(row.slices.last()?.last)));
        rows.chain(self.undone.expiries()).chain(self.receipts.expiries()).max()
    }

    /// The last moment at which nothing here has expired.
    fn first_expiry(&self) -> Option<Time> {
        let rows = self.rows.iter().filter_map(|row| row.first_expiry());
        rows.chain(self.undone.expiries()).chain(self.receipts.expiries()).min()
    }

    fn rows_of<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = (usize, &'a Row)> {
        self.rows.iter().map(Arc::as_ref).enumerate().filter(move |(_, row)| *row.namespace == *namespace)
    }

    /// The later of `now` and the latest mark in `rows`. A mark further ahead than clocks
    /// may differ is from a clock that was wrong, and must not drag later dates with it.
    fn latest<'a>(rows: impl Iterator<Item = &'a Row>, now: Time) -> Time {
        let lasts = rows.flat_map(|row| &row.slices).map(|slice| slice.last);
        lasts.filter(|&last| last <= now.plus(MAX_SKEW)).fold(now, Time::max)
    }

    /// Drops whatever has outlived its time. `longest` is the longest window configured.
    fn expire(&mut self, now: Time, longest: Window) {
        for row in self.rows.iter_mut().filter(|row| row.first_expiry().is_some_and(|expiry| expiry < now)) {
            Arc::make_mut(row).expire(now);
        }
        self.rows.retain(|row| !row.slices.is_empty());
        self.undone.expire(now, longest);
        self.receipts.expire(now);
    }

    /// Drops what later marks and unmarks have made needless. It changes no answer.
    fn tidy(&mut self) {
        self.rows.iter_mut().filter(|row| !row.is_tidy()).for_each(|row| Arc::make_mut(row).tidy());
        self.undone.unmarks.iter_mut().for_each(|unmarks| unmarks.list.tidy(1, |_, _| true));
    }
}
