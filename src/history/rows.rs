//! A history's rows, as they are stored and as they are read.
//!
//! Each guest that is merged into a namespace that counts leaves a row of its own, so that
//! a second merge can tell what is new. A reader does not care whose a mark was, and gets
//! those copies as one row.

use std::sync::{Arc, OnceLock};

use super::list::List;
use super::row::Row;

/// Up to this many are simply read one by one.
const FEW: usize = 8;

#[derive(Clone, Debug, Default)]
pub(super) struct Rows {
    stored: Vec<Arc<Row>>,
    /// Only for more than a few. It is built at the first read, and serves until a copy changes.
    pooled: Option<Arc<OnceLock<Pooled>>>,
}

#[derive(Debug, Default)]
struct Pooled {
    /// The places of the rows that are no copies.
    own: Vec<usize>,
    /// The copies, with one row for each namespace and its settings.
    pools: Vec<Row>,
}

impl Pooled {
    fn of(stored: &[Arc<Row>]) -> Self {
        let mut pooled = Self::default();
        let mut groups: Vec<Vec<&Row>> = Vec::new();
        for (place, row) in stored.iter().enumerate() {
            let is_alike = |group: &&mut Vec<&Row>| {
                group[0].namespace == row.namespace && group[0].settings == row.settings
            };
            match groups.iter_mut().find(is_alike) {
                _ if !row.is_copy() => pooled.own.push(place),
                Some(group) => group.push(row),
                None => groups.push(vec![row]),
            }
        }
        pooled.pools = groups.iter().map(|group| pool(group)).collect();
        pooled
    }
}

/// A slice of the pool lasts as long as its latest mark does, as any slice does.
fn pool(copies: &[&Row]) -> Row {
    let mut pool = Row::new(copies[0].namespace.clone(), copies[0].settings, copies[0].origin);
    let mut slices: Vec<_> = copies.iter().flat_map(|copy| &copy.slices).collect();
    slices.sort_by_key(|slice| slice.first);
    for alike in slices.chunk_by(|a, b| copies[0].settings.cell(a.first).contains(&b.first)) {
        let last = alike.iter().fold(alike[0].last, |last, slice| last.max(slice.last));
        let sealed = alike.iter().flat_map(|slice| slice.sealed.iter().cloned());
        pool.slice_covering(alike[0].first..=last).sealed = sealed.collect();
    }
    let mut marks: Vec<_> = copies.iter().flat_map(|copy| copy.list.iter()).collect();
    marks.sort_unstable();
    pool.list = List::of(marks);
    pool
}

impl Rows {
    /// With their places.
    pub fn stored_in<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = (usize, &'a Row)> {
        self.stored.iter().map(Arc::as_ref).enumerate().filter(move |(_, row)| *row.namespace == *namespace)
    }

    /// Rows that have the same marks as those stored.
    pub fn to_read<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Row> {
        let pooled = self.pooled.as_ref().map(|pooled| pooled.get_or_init(|| Pooled::of(&self.stored)));
        let (few, own, pools) = match pooled {
            Some(Pooled { own, pools }) => (&[][..], &own[..], &pools[..]),
            None => (&self.stored[..], &[][..], &[][..]),
        };
        let stored = few.iter().chain(own.iter().map(|&place| &self.stored[place]));
        stored.map(Arc::as_ref).chain(pools).filter(move |row| *row.namespace == *namespace)
    }

    /// Whether the next read has to pool the copies first.
    pub fn must_pool(&self) -> bool {
        self.pooled.as_ref().is_some_and(|pooled| pooled.get().is_none())
    }

    pub fn heap_bytes(&self) -> usize {
        let is_pooled = |row: &Row| self.pooled.is_some() && row.is_copy();
        self.stored.iter().map(|row| row.heap_bytes() * if is_pooled(row) { 2 } else { 1 }).sum()
    }

    fn forget_pools(&mut self) {
        self.pooled = (self.stored.len() > FEW).then(Arc::default);
    }

    pub fn get_mut(&mut self, place: usize) -> Option<&mut Row> {
        if self.stored.get(place)?.is_copy() {
            self.forget_pools();
        }
        Some(Arc::make_mut(&mut self.stored[place]))
    }

    /// Changes the rows that `needs_it` picks, and goes on sharing the others.
    pub fn update(&mut self, needs_it: impl Fn(&Row) -> bool, mut change: impl FnMut(&mut Row)) {
        for place in 0..self.stored.len() {
            if needs_it(&self.stored[place]) {
                self.get_mut(place).map(&mut change);
            }
        }
    }

    pub fn push(&mut self, row: Arc<Row>) {
        self.stored.push(row);
        self.forget_pools();
    }

    pub fn retain(&mut self, keep: impl Fn(&Row) -> bool) {
        if !self.stored.iter().all(|row| keep(row)) {
            self.stored.retain(|row| keep(row));
            self.forget_pools();
        }
    }
}

impl From<Vec<Arc<Row>>> for Rows {
    fn from(stored: Vec<Arc<Row>>) -> Self {
        let mut rows = Self { stored, pooled: None };
        rows.forget_pools();
        rows
    }
}

impl std::ops::Deref for Rows {
    type Target = [Arc<Row>];

    fn deref(&self) -> &Self::Target {
        &self.stored
    }
}

impl PartialEq for Rows {
    fn eq(&self, other: &Self) -> bool {
        self.stored == other.stored
    }
}
