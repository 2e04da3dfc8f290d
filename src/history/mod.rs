//! One user's history: lists, slices, the rate budget, selection, writes and the
//! record format. Everything here is pure, with time as an argument.

mod budget;
mod change;
mod draft;
mod due;
mod effort;
pub mod fuzzing;
mod list;
mod mark;
mod merge;
mod namespace;
mod op;
mod post_set;
mod query;
mod receipts;
mod record;
mod row;
mod rows;
mod seal;
mod sealed;
mod select;
mod snapshot;
mod summary;
#[cfg(test)]
mod tests;
mod time;
mod undo;
mod undos;
mod view;

use std::time::Duration;

pub use draft::Context;
pub use due::Need;
pub use effort::is_large;
pub use mark::{Marks, Outcome};
pub use merge::{Merge, Merged};
pub use namespace::{FALSE_POSITIVE_RATES, Namespace, SLICES};
pub use op::{Op, Refusal, Reply};
pub use query::{Cause, Consulted, Covered, Dropped, Page, Query, Quota, Related, Rules};
pub use receipts::{RequestId, Rpc, TAKES_KEPT};
pub use record::{Applied, Head, Record, RecordError, Write, envelope};
pub use snapshot::{PartKeys, SnapshotNamespace, SnapshotPart};
pub use summary::{Description, SliceSummary, Summary};
pub use time::{Time, Window};
pub use view::Sighting;

use crate::bloom::Salt;
use receipts::Receipts;
use row::Row;
use rows::Rows;
use undos::Undos;

/// The most marks and unmarks a user can have stored, all namespaces together.
pub const MAX_MARKS: usize = 1_000_000;

/// A `seen_at` up to this far ahead is put down to clock skew.
pub const MAX_SKEW: Duration = Duration::from_secs(300);

/// Everything known about one user. Clones share their rows.
#[derive(Clone, Debug, PartialEq)]
pub struct History {
    salt: Salt,
    rows: Rows,
    undos: Undos,
    receipts: Receipts,
}

impl History {
    fn new(salt: Salt) -> Self {
        Self { salt, rows: Rows::default(), undos: Undos::default(), receipts: Receipts::default() }
    }

    /// What counts toward [`MAX_MARKS`].
    pub fn marks(&self) -> usize {
        let unmarks = self.undos.unmarks.iter().map(|unmarks| unmarks.list.len());
        self.rows.iter().map(|row| row.marks()).chain(unmarks).sum()
    }

    /// About what this takes on the heap.
    pub fn heap_bytes(&self) -> usize {
        let unmarks: usize = self.undos.unmarks.iter().map(|unmarks| 96 + unmarks.list.heap_bytes()).sum();
        self.rows.heap_bytes() + unmarks + self.receipts.heap_bytes()
    }

    /// The last moment at which anything here matters. `None` if there is nothing.
    pub fn needed_until(&self) -> Option<Time> {
        let rows =
            self.rows.iter().filter_map(|row| Some(row.settings.window.after(row.slices.last()?.last)));
        rows.chain(self.undos.expiries()).chain(self.receipts.expiries()).max()
    }

    /// The last moment at which nothing here has expired.
    fn first_expiry(&self) -> Option<Time> {
        let rows = self.rows.iter().filter_map(|row| row.first_expiry());
        rows.chain(self.undos.expiries()).chain(self.receipts.expiries()).min()
    }

    /// The later of `now` and the latest mark in `rows`. A mark further ahead than clocks
    /// may differ is from a clock that was wrong, and must not drag later dates with it.
    fn latest<'a>(rows: impl Iterator<Item = &'a Row>, now: Time) -> Time {
        let lasts = rows.flat_map(|row| &row.slices).map(|slice| slice.last);
        lasts.filter(|&last| last <= now.plus(MAX_SKEW)).fold(now, Time::max)
    }

    /// Drops what has expired or become needless, and seals what is due.
    /// No entry can tell of that, so it is only for a history that is stored as a base.
    fn compact(&mut self, context: &Context<'_>) {
        self.trim(context);
        self.seal(context);
    }

    /// The part of [`Self::compact`] that makes room.
    fn trim(&mut self, &Context { now, longest_window, .. }: &Context<'_>) {
        self.rows.update(|row| row.first_expiry().is_some_and(|expiry| expiry < now), |row| row.expire(now));
        self.rows.retain(|row| !row.slices.is_empty());
        self.undos.expire(now, longest_window);
        self.receipts.expire(now);
        self.tidy();
    }

    fn is_trim(&self, now: Time) -> bool {
        self.first_expiry().is_none_or(|expiry| now <= expiry)
            && self.rows.iter().all(|row| row.is_tidy())
            && self.undos.unmarks.iter().all(|unmarks| unmarks.list.is_tidy())
    }

    /// Drops what later marks and unmarks have made needless. It changes no answer.
    fn tidy(&mut self) {
        self.rows.update(|row| !row.is_tidy(), Row::tidy);
        self.undos.unmarks.iter_mut().for_each(|unmarks| unmarks.list.tidy(1, |_, _| true));
    }
}
