//! What a write adds. An entry of a record is a list of these. Applying them needs no config
//! and no clock, so a write and a later load come to the same history.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::list::{List, Listed};
use super::receipts::Receipt;
use super::timeline::Kind;
use super::{History, Time, Window};

/// A mark that is this old when it is written belongs to a backfill.
const LATE: Duration = Duration::from_secs(3_600);

/// Every list is in order, and has only events that are new.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Change {
    /// Comes before a namespace's first event, and when its window has changed.
    Window {
        namespace: Arc<str>,
        window: Window,
    },
    Marks {
        namespace: Arc<str>,
        kind: Kind,
        marks: Vec<Listed>,
    },
    Unmarks {
        namespace: Arc<str>,
        unmarks: Vec<Listed>,
    },
    Receipt(Receipt),
}

impl Change {
    pub fn takes_marks_away(&self) -> bool {
        matches!(self, Self::Unmarks { .. } | Self::Marks { kind: Kind::Released, .. })
    }
}

/// Applies `changes`, which were planned for this history, as written at `at`.
pub(super) fn apply(changes: &[Change], history: &mut History, at: Time) {
    let mut applier = Applier::new(history);
    for change in changes {
        match change {
            Change::Window { namespace, window } => applier.set_window(namespace, *window),
            Change::Marks { namespace, kind, marks } => _ = applier.add_marks(namespace, *kind, marks, at),
            Change::Unmarks { namespace, unmarks } => _ = applier.add_unmarks(namespace, unmarks),
            Change::Receipt(receipt) => applier.add_receipt(receipt.clone()),
        }
    }
    applier.finish();
}

/// Applies changes to one history, with a method for each kind. Those that give `None` were for a
/// namespace that has no timeline.
pub(super) struct Applier<'a> {
    history: &'a mut History,
    /// By namespace. Taking marks out copies a list, so that is done once, at the end.
    unmarks: BTreeMap<Arc<str>, List>,
    releases: BTreeMap<Arc<str>, List>,
}

impl<'a> Applier<'a> {
    pub fn new(history: &'a mut History) -> Self {
        Self { history, unmarks: BTreeMap::new(), releases: BTreeMap::new() }
    }

    pub fn set_window(&mut self, namespace: &Arc<str>, window: Window) {
        self.history.open(namespace, window);
    }

    /// `at` is when they were written.
    pub fn add_marks(&mut self, namespace: &str, kind: Kind, marks: &[Listed], at: Time) -> Option<()> {
        let timeline = self.history.timeline_mut(namespace)?;
        timeline.list_mut(kind).add(marks);
        if kind == Kind::Released {
            self.releases.entry(timeline.namespace.clone()).or_default().add(marks);
        }
        let at = at.next_whole_second();
        if kind == Kind::Own && marks.first().is_some_and(|mark| mark.time.plus(LATE) < at) {
            timeline.backfilled_at = Some(at);
        }
        Some(())
    }

    pub fn add_unmarks(&mut self, namespace: &str, unmarks: &[Listed]) -> Option<()> {
        let timeline = self.history.timeline_mut(namespace)?;
        timeline.unmarks.add(unmarks);
        self.unmarks.entry(timeline.namespace.clone()).or_default().add(unmarks);
        Some(())
    }

    pub fn add_receipt(&mut self, receipt: Receipt) {
        self.history.receipts.add(receipt);
    }

    pub fn finish(self) {
        for (namespace, unmarks) in self.unmarks {
            if let Some(timeline) = self.history.timeline_mut(&namespace) {
                timeline.remove_unmarked(&unmarks);
            }
        }
        for (namespace, releases) in self.releases {
            if let Some(timeline) = self.history.timeline_mut(&namespace) {
                timeline.remove_released(&releases);
            }
        }
    }
}
