//! A history on its way to the store. It can change in only two ways, and each notes
//! what must be stored. That is why a cached record always equals the stored one.

use std::time::Duration;

use super::change::{self, Change};
use super::seal::CostlyIn;
use super::{History, MAX_MARKS, Refusal, Time, Window};

/// What writes need from the world.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub now: Time,
    /// Of the configured namespaces.
    pub longest_window: Window,
    /// A slice that has ended is sealed once it has had no mark for this long, so that
    /// a backfill in any order seals it once.
    pub quiet: Duration,
    pub costly: CostlyIn<'a>,
    /// Random. It names the counts that start in this commit.
    pub nonce: u64,
}

pub(super) enum ToStore {
    Nothing,
    Entry(Vec<Change>),
    Base,
}

pub(super) struct Draft<'a> {
    pub context: Context<'a>,
    history: History,
    to_store: ToStore,
    /// Kept once it is known, since counting walks every filter.
    marks: Option<usize>,
}

impl<'a> Draft<'a> {
    pub fn new(history: History, context: Context<'a>) -> Self {
        Self { context, history, to_store: ToStore::Nothing, marks: None }
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn now(&self) -> Time {
        self.context.now
    }

    pub fn marks(&mut self) -> usize {
        *self.marks.get_or_insert_with(|| self.history.marks())
    }

    /// The first way: changes that an entry can tell. Even none have something stored.
    pub fn change(&mut self, changes: Vec<Change>) {
        change::apply(&changes, &mut self.history, self.context.now);
        self.marks = self.marks.map(|marks| marks.saturating_add_signed(change::growth(&changes)));
        match &mut self.to_store {
            ToStore::Nothing => self.to_store = ToStore::Entry(changes),
            ToStore::Entry(earlier) => earlier.extend(changes),
            ToStore::Base => {}
        }
    }

    /// The second way: anything, for the price of a new base.
    pub fn rewrite(&mut self) -> &mut History {
        (self.to_store, self.marks) = (ToStore::Base, None);
        &mut self.history
    }

    /// Makes all of `changes`, or none if the user has no room for them.
    pub fn change_within_limit(&mut self, changes: Vec<Change>) -> Result<(), Refusal> {
        let growth = change::growth(&changes);
        if growth > 0 && self.marks().saturating_add_signed(growth) > MAX_MARKS {
            return Err(Refusal::UserFull);
        }
        self.change(changes);
        Ok(())
    }

    /// Drops what has expired or become needless. That is stored even if it does not help,
    /// so that the next refusal is quick.
    pub fn trim(&mut self) {
        let context = self.context;
        if !self.history.is_trim(context.now) {
            self.rewrite().trim(&context);
        }
    }

    pub fn finish(self) -> (History, ToStore) {
        debug_assert!(self.marks.is_none_or(|marks| marks == self.history.marks()));
        (self.history, self.to_store)
    }
}
