//! A row of slices: the marks written to one namespace under one set of settings.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::list::{List, Listed};
use super::namespace::SliceSettings;
use super::sealed::Sealed;
use super::{Time, Window};

/// Tells apart the counts that merges bring together. A count that starts over gets a new id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Origin {
    pub id: u64,
    /// Whether the row came from another user.
    pub is_copy: bool,
}

/// The marks in one cell of the grid. The listed ones are in the row's list.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Slice {
    /// The earliest and the latest mark.
    pub first: Time,
    pub last: Time,
    /// One more than the times its list has been sealed.
    pub generation: u32,
    /// When its list last grew, while that waits to be sealed.
    pub waiting_since: Option<Time>,
    pub sealed: Arc<[Sealed]>,
}

impl Slice {
    pub fn span(&self) -> RangeInclusive<Time> {
        self.first..=self.last
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Row {
    pub namespace: Arc<str>,
    pub settings: SliceSettings,
    /// Only in a row that counts.
    pub origin: Option<Origin>,
    /// In time order, at most one a cell.
    pub slices: Vec<Slice>,
    pub list: List,
    /// In a copy: its owner's unmarks of posts that its filters have. A filter that was
    /// sealed after one lacks the marks that it cancelled.
    pub owner_unmarks: List,
}

impl Row {
    pub fn new(namespace: Arc<str>, settings: SliceSettings, origin: Option<Origin>) -> Self {
        let (list, owner_unmarks) = Default::default();
        Self { namespace, settings, origin, slices: Vec::new(), list, owner_unmarks }
    }

    pub fn is_copy(&self) -> bool {
        self.origin.is_some_and(|origin| origin.is_copy)
    }

    pub fn sealed(&self) -> impl Iterator<Item = &Sealed> {
        self.slices.iter().flat_map(|slice| &*slice.sealed)
    }

    /// What counts toward the user's limit.
    pub fn marks(&self) -> usize {
        let sealed: usize = self.sealed().map(|sealed| sealed.marks() + sealed.exceptions.len()).sum();
        self.list.len() + self.owner_unmarks.len() + sealed
    }

    pub fn heap_bytes(&self) -> usize {
        let sealed: usize = self.sealed().map(Sealed::heap_bytes).sum();
        192 + self.slices.len() * 80 + sealed + self.list.heap_bytes() + self.owner_unmarks.heap_bytes()
    }

    /// The slices that have a mark inside `window`, or inside their own if that is shorter.
    pub fn live_slices(&self, window: Window, now: Time) -> &[Slice] {
        let window = window.min(self.settings.window);
        &self.slices[self.slices.partition_point(|slice| window.after(slice.last) < now)..]
    }

    /// The last moment at which the oldest slice is live.
    pub fn first_expiry(&self) -> Option<Time> {
        self.slices.first().map(|slice| self.settings.window.after(slice.last))
    }

    pub fn slice_at(&self, time: Time) -> Option<&Slice> {
        self.slices.get(self.slices.partition_point(|slice| slice.last < time)).filter(|s| s.first <= time)
    }

    /// The slice of the cell that holds `span`, stretched to cover it.
    pub fn slice_covering(&mut self, span: RangeInclusive<Time>) -> &mut Slice {
        let ((first, last), cell) = (span.clone().into_inner(), self.settings.cell(*span.start()));
        let index = self.slices.partition_point(|slice| slice.first < *cell.start());
        if !self.slices.get(index).is_some_and(|slice| cell.contains(&slice.first)) {
            let blank = Slice { first, last, generation: 1, waiting_since: None, sealed: Arc::default() };
            self.slices.insert(index, blank);
        }
        let slice = &mut self.slices[index];
        (slice.first, slice.last) = (slice.first.min(first), slice.last.max(last));
        slice
    }

    /// Lists `marks`, which are in time order, each in the slice of its own time.
    pub fn add(&mut self, marks: &[Listed], now: Time) {
        let mut rest = marks;
        while let Some(first) = rest.first() {
            let end = *self.settings.cell(first.time).end();
            let count = rest.partition_point(|mark| mark.time <= end).max(1);
            self.slice_covering(first.time..=rest[count - 1].time).waiting_since = Some(now);
            rest = &rest[count..];
        }
        self.list.add(marks);
    }

    pub fn expire(&mut self, now: Time) {
        let expired = self.slices.len() - self.live_slices(self.settings.window, now).len();
        if let Some(end) = self.slices.drain(..expired).map(|slice| slice.last).max() {
            self.list.remove_within(Time::MIN..=end, |_| true);
            self.owner_unmarks.remove_within(Time::MIN..=end, |_| true);
        }
    }

    pub fn is_tidy(&self) -> bool {
        self.list.is_tidy() && self.owner_unmarks.is_tidy()
    }

    /// Drops the marks that later ones of the same post and slice have made needless.
    pub fn tidy(&mut self) {
        let settings = self.settings;
        self.list.tidy(settings.most_marks(), |earlier, later| settings.cell(later).contains(&earlier));
        self.owner_unmarks.tidy(1, |_, _| true);
        self.stop_needless_waits();
    }
}
