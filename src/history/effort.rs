//! Whether a call is long for a record. A long one runs on a thread of its own, so that
//! it holds up no other user's. The unit is one lookup of a post in a list or a filter.

use super::row::Row;
use super::seal::FULL_LIST;
use super::sealed::{Keys, Sealed};
use super::{Context, Covered, History, Namespace, Op, Query, Quota, Record, Rules};

/// This many lookups take about half a millisecond.
const LONG: usize = 200_000;

/// What it takes to list a post, and to index a listed one.
const A_MARK: usize = 32;
const TO_INDEX: usize = 4;

/// Whether a record of `len` bytes is long to decode, copy or fold.
pub fn is_large(len: usize) -> bool {
    len > 256 << 10
}

impl Record {
    pub fn is_large(&self) -> bool {
        is_large(self.stored_len())
    }

    pub fn is_long_to_select(&self, rules: &Rules, query: &Query) -> bool {
        let history = &self.history;
        if self.is_large() {
            let quotas = rules.quotas.iter().map(|(namespace, _)| namespace);
            let mut read = rules.consulted.iter().map(|one| &one.namespace).chain(quotas);
            if history.rows.must_pool()
                || read.any(|namespace| TO_INDEX * history.unindexed(namespace) > LONG)
            {
                return true;
            }
        }
        history.to_select(rules, query) > LONG
    }

    pub fn is_long_to_check(&self, namespaces: &[Namespace], posts: usize) -> bool {
        let for_each_post = |namespace| 64 + self.history.places(namespace);
        self.is_large() || posts * namespaces.iter().map(for_each_post).sum::<usize>() > LONG
    }

    pub fn is_long_to_apply<'a>(&self, ops: impl Iterator<Item = &'a Op>, context: &Context<'_>) -> bool {
        if self.is_large() {
            return true;
        }
        let (mut lookups, mut listed) = (0, 0);
        for op in ops {
            match op {
                Op::Marks { entries, .. } => {
                    listed += entries.iter().map(|entry| 8 + entry.posts.len()).sum::<usize>()
                }
                Op::Take { rules, query, .. } => {
                    lookups += self.history.to_select(rules, query);
                    listed += query.limit.min(query.candidates.len()) + query.related.ids();
                }
                Op::Unmark { namespaces, posts, .. } => {
                    let for_each_post = |namespace| 4 * A_MARK + 4 * self.history.places(namespace);
                    lookups += posts.len() * namespaces.iter().map(for_each_post).sum::<usize>();
                }
                Op::Merge(merge) => listed += merge.source.marks() + self.history.marks(),
                Op::Clear { .. } | Op::Forget | Op::Sweep { .. } => {}
            }
        }
        // A seal takes about a millisecond for a full list, and for any list that must spare costly posts.
        let is_long_to_seal = |row: &Row| {
            row.list.len() + listed >= FULL_LIST
                || !(context.costly)(&row.namespace).is_empty()
                    && row.slices.iter().any(|slice| row.has_ended(slice, context))
        };
        lookups + A_MARK * listed > LONG
            || listed >= FULL_LIST
            || self.history.rows.iter().any(|row| row.may_seal() && is_long_to_seal(row))
    }
}

impl History {
    /// The most lookups that a page can take.
    fn to_select(&self, rules: &Rules, query: &Query) -> usize {
        let places: usize = rules.consulted.iter().map(|one| self.places(&one.namespace)).sum();
        let covered =
            |quota: &Quota| if let Covered::Posts(posts) = &quota.covered { posts.len() } else { 0 };
        let quotas: usize = rules.quotas.iter().map(|(_, quota)| 8 + covered(quota)).sum();
        (query.candidates.len() + query.related.ids() + quotas)
            * (8 + places)
            * if query.explain { 16 } else { 1 }
    }

    /// About how many lists and filters a post is looked up in.
    fn places(&self, namespace: &Namespace) -> usize {
        let in_row = |row: &Row| 2 + row.slices.iter().map(|slice| slice.sealed.len()).sum::<usize>();
        self.rows.to_read(&namespace.name).map(in_row).sum()
    }

    /// How many marks the next lookup in `namespace` has to index first.
    fn unindexed(&self, namespace: &Namespace) -> usize {
        let in_sealed = |sealed: &Sealed| match &sealed.keys {
            Keys::Exact(keys) => keys.unindexed(),
            Keys::Filter(_) => sealed.exceptions.unindexed(),
        };
        let in_row = |row: &Row| row.list.unindexed() + row.sealed().map(in_sealed).sum::<usize>();
        self.rows.to_read(&namespace.name).map(in_row).sum()
    }
}
