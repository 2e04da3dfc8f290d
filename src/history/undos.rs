//! What a user has undone, remembered so that nothing comes back by being sent again.

use std::sync::Arc;

use super::list::{List, Listed};
use super::{Time, Window};

/// Before a namespace's name, it names a list with that namespace's latest time from the future.
/// Format 2 has only one such time for a user, but every version keeps the unmarks of a namespace
/// that it does not know, and no config allows a control character in a name.
pub(super) const FUTURE_TIMES: &str = "\0future ";

/// Likewise for the unmarks that came ahead of the clock, each with the time that it claimed.
pub(super) const CLAIMED_TIMES: &str = "\0claimed ";

/// The unmarks in one namespace.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Unmarks {
    pub namespace: Arc<str>,
    /// How long each is remembered.
    pub window: Window,
    pub list: List,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Undos {
    pub erased_at: Option<Time>,
    pub clearings: Vec<(Arc<str>, Time)>,
    /// How long those two are remembered: as long as a mark that they block would last.
    pub kept_for: Option<Window>,
    pub unmarks: Vec<Unmarks>,
    /// The latest `seen_at` that was accepted ahead of the clock, in any namespace.
    pub future_time: Option<Time>,
}

impl Undos {
    /// Marks in `namespace` up to this time were erased or cleared.
    pub fn barrier(&self, namespace: &str) -> Option<Time> {
        self.erased_at.max(self.cleared_at(namespace))
    }

    pub fn cleared_at(&self, namespace: &str) -> Option<Time> {
        self.clearings.iter().find(|(name, _)| **name == *namespace).map(|(_, at)| *at)
    }

    pub fn barriers(&self) -> impl Iterator<Item = Time> {
        self.clearings.iter().map(|(_, at)| *at).chain(self.erased_at)
    }

    pub fn unmarks(&self, namespace: &str) -> Option<&List> {
        self.unmarks.iter().find(|unmarks| *unmarks.namespace == *namespace).map(|unmarks| &unmarks.list)
    }

    pub fn claimed_times(&self, namespace: &str) -> Option<&List> {
        let is_own = |unmarks: &&Unmarks| unmarks.namespace.strip_prefix(CLAIMED_TIMES) == Some(namespace);
        self.unmarks.iter().find(is_own).map(|unmarks| &unmarks.list)
    }

    /// Those with a clearing or an unmark, perhaps twice.
    pub fn namespaces(&self) -> impl Iterator<Item = &Arc<str>> {
        let unmarked = self.unmarks.iter().map(|unmarks| &unmarks.namespace);
        self.clearings.iter().map(|(name, _)| name).chain(unmarked.filter(|name| !name.starts_with('\0')))
    }

    /// Each namespace's latest time from the future.
    pub fn noted_future_times(&self) -> impl Iterator<Item = (&str, Time)> {
        (self.unmarks.iter())
            .filter_map(|unmarks| Some((unmarks.namespace.strip_prefix(FUTURE_TIMES)?, unmarks.list.last()?)))
    }

    pub fn noted_future_time(&self, namespace: &str) -> Option<Time> {
        self.noted_future_times().find(|(name, _)| *name == namespace).map(|(_, time)| time)
    }

    /// An earlier version notes no namespace, so a time that only it has seen holds for all.
    pub fn future_time_in(&self, namespace: &str) -> Option<Time> {
        let noted = self.noted_future_times().map(|(_, time)| time).max();
        if self.future_time > noted { self.future_time } else { self.noted_future_time(namespace) }
    }

    pub fn add_unmarks(&mut self, namespace: &Arc<str>, window: Window, posts: &[Listed]) {
        let index = self.unmarks.iter().position(|unmarks| unmarks.namespace == *namespace);
        let index = index.unwrap_or_else(|| {
            self.unmarks.push(Unmarks { namespace: namespace.clone(), window, list: List::default() });
            self.unmarks.len() - 1
        });
        let unmarks = &mut self.unmarks[index];
        unmarks.window = unmarks.window.max(window);
        unmarks.list.add(posts);
    }

    /// The last moment of each thing here, or of the first and the last of a list.
    pub fn expiries(&self) -> impl Iterator<Item = Time> {
        let barriers = self.barriers().filter_map(|at| Some(self.kept_for?.after(at)));
        let unmarks = self.unmarks.iter().flat_map(|Unmarks { window, list, .. }| {
            list.earliest().into_iter().chain(list.last()).map(|time| window.after(time))
        });
        barriers.chain(unmarks).chain(self.future_time)
    }

    pub fn expire(&mut self, now: Time, longest_window: Window) {
        let kept_for = self.kept_for.map_or(longest_window, |window| window.max(longest_window));
        self.erased_at.take_if(|at| kept_for.after(*at) < now);
        self.clearings.retain(|(_, at)| now <= kept_for.after(*at));
        self.kept_for = (self.barriers().count() > 0).then_some(kept_for);
        self.future_time.take_if(|time| *time < now);
        for Unmarks { window, list, .. } in &mut self.unmarks {
            let oldest = now.minus(window.duration());
            list.remove_within(Time::MIN..=oldest, |unmark| unmark.time < oldest);
        }
        self.unmarks.retain(|unmarks| !unmarks.list.is_empty());
    }
}
