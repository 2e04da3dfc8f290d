//! Merging one user's history into another's.
//!
//! Plain rows are united. Rows that count are kept apart by origin, so that two
//! users' counts add up, and a second copy of one count adds only what is new.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use super::change;
use super::draft::Draft;
use super::list::{List, Listed};
use super::row::{Origin, Row, Slice};
use super::sealed::Sealed;
use super::undos::Undos;
use super::{History, MAX_MARKS, Namespace, Refusal, Time};

pub struct Merge {
    pub source: History,
    /// The filters that merges bring may have this less 1 times a namespace's rate, all together.
    pub max_rate_factor: Option<f64>,
    pub configured: Vec<Namespace>,
}

/// What a merge did in one namespace.
#[derive(Clone, Debug, PartialEq)]
pub struct Merged {
    pub namespace: Arc<str>,
    /// The target's, afterwards.
    pub false_positive_rate: f64,
    pub skipped_marks: usize,
}

/// A row of the source, as far as it is to be merged, with the place of the target's row that takes it in.
struct Incoming {
    row: Row,
    place: Option<usize>,
}

impl Draft<'_> {
    /// Adds what the source has seen, keeping its times. A repeat adds only what is new.
    pub fn merge(&mut self, merge: &Merge) -> Result<Vec<Merged>, Refusal> {
        let (Merge { source, configured, .. }, now) = (merge, self.now());
        let mut target = self.history().clone();
        target.trim(&self.context);
        let mut incoming = target.incoming(source, now);
        let skipped = target.keep_within_ceiling(&mut incoming, merge);
        if target.fewest_marks_with(&incoming) > MAX_MARKS {
            return Err(Refusal::UserFull);
        }
        incoming.into_iter().for_each(|incoming| target.take_in(incoming, now));
        // An erasure or a clearing must be dated after these too, or sending one again would undo it.
        let mut changes = Vec::new();
        for (namespace, time) in source.undos.noted_future_times() {
            target.note_future_time(namespace, time, &mut changes);
        }
        change::apply(&changes, &mut target, now);
        target.undos.future_time = target.undos.future_time.max(source.undos.future_time);
        target.tidy();
        if target.marks() > MAX_MARKS {
            return Err(Refusal::UserFull);
        }

        let has_marks = |namespace: &&Namespace| !source.view(namespace, now).rows.is_empty();
        let merged = configured.iter().filter(has_marks).map(|namespace| Merged {
            namespace: namespace.name.clone(),
            false_positive_rate: target.view(namespace, now).false_positive_rate(),
            skipped_marks: skipped.get(&namespace.name).copied().unwrap_or(0),
        });
        let merged = merged.collect();
        *self.rewrite() = target;
        Ok(merged)
    }
}

impl History {
    /// The rows of `source`, without those that are empty here or are copies of our own counts.
    fn incoming(&self, source: &Self, now: Time) -> Vec<Incoming> {
        let id = |row: &Row| row.origin.map(|origin| origin.id);
        let mut places: HashMap<_, Vec<_>> = HashMap::new();
        self.rows.iter().enumerate().for_each(|(place, row)| places.entry(id(row)).or_default().push(place));
        let incoming = source.rows.iter().filter_map(|theirs| {
            let is_alike = |&place: &usize| {
                self.rows[place].namespace == theirs.namespace && self.rows[place].settings == theirs.settings
            };
            let place = places.get(&id(theirs)).and_then(|places| places.iter().copied().find(is_alike));
            if place.is_some_and(|place| self.rows[place].origin.is_some_and(|origin| !origin.is_copy)) {
                return None;
            }
            let row = theirs.copy_for(&self.undos, &source.undos, now);
            (!row.slices.is_empty()).then_some(Incoming { row, place })
        });
        incoming.collect()
    }

    /// Whether `sealed` is here already, at some stage, in the row at `place`.
    fn has_related(&self, place: Option<usize>, sealed: &Sealed) -> bool {
        let slice = place.and_then(|place| self.rows[place].slice_at(sealed.last));
        slice.is_some_and(|slice| slice.sealed.iter().any(|ours| ours.is_related_to(sealed)))
    }

    /// Takes the filters for which the ceiling has no room out of `incoming`. Gives their marks by namespace.
    fn keep_within_ceiling(&self, incoming: &mut [Incoming], merge: &Merge) -> HashMap<Arc<str>, usize> {
        let mut skipped = HashMap::new();
        let Some(factor) = merge.max_rate_factor else { return skipped };
        let mut new = Vec::new();
        for (number, Incoming { row, place }) in incoming.iter().enumerate() {
            for (slice, all) in row.slices.iter().map(|slice| &slice.sealed).enumerate() {
                let unknown = all.iter().enumerate().filter(|(_, sealed)| !self.has_related(*place, sealed));
                new.extend(unknown.map(|(index, sealed)| (Reverse(sealed.last), (number, slice), index)));
            }
        }
        new.sort_unstable();

        let (mut room, mut unfit) = (HashMap::new(), Vec::new());
        for (_, (number, slice), index) in new {
            let row = &incoming[number].row;
            let Some(filter) = row.slices[slice].sealed[index].filter() else { continue };
            let room = room.entry(&row.namespace).or_insert_with(|| {
                let configured = merge.configured.iter().find(|namespace| namespace.name == row.namespace);
                let rate = configured.map_or(row.settings.rate.into(), |one| one.false_positive_rate);
                (factor - 1.0) * rate - self.rate_from_merges(&row.namespace)
            });
            if f64::from(filter.rate()) <= *room {
                *room -= f64::from(filter.rate());
            } else {
                *skipped.entry(row.namespace.clone()).or_default() += filter.marks() as usize;
                unfit.push(((number, slice), index));
            }
        }
        unfit.sort_unstable();
        for alike in unfit.chunk_by(|a, b| a.0 == b.0) {
            let (number, slice) = alike[0].0;
            let all = &mut incoming[number].row.slices[slice].sealed;
            let fits = |index: &usize| alike.binary_search_by_key(index, |&(_, index)| index).is_err();
            *all = (0..all.len()).filter(fits).map(|index| all[index].clone()).collect();
        }
        skipped
    }

    /// The sum over the filters in `namespace` that other users sealed.
    fn rate_from_merges(&self, namespace: &str) -> f64 {
        let filters =
            self.rows.stored_in(namespace).flat_map(|(_, row)| row.sealed()).filter_map(Sealed::filter);
        filters.filter(|filter| filter.salt() != self.salt).map(|filter| f64::from(filter.rate())).sum()
    }

    /// What the merge comes to at least, found without copying: marks whose
    /// times and filters we lack are surely new, unless an unmark cancels them.
    fn fewest_marks_with(&self, incoming: &[Incoming]) -> usize {
        let mut fewest = self.marks();
        for Incoming { row, place } in incoming {
            let ours = place.map(|place| &self.rows[place]);
            if ours.is_some_and(|ours| ours.sealed().next().is_some() || row.sealed().next().is_some()) {
                // A filter may stand for what the other side lists.
                continue;
            }
            let unmarks = self.undos.unmarks(&row.namespace);
            let is_in =
                |list: Option<&List>, mark: &Listed| list.is_some_and(|list| list.contains(mark.post));
            let new = row
                .list
                .iter()
                .filter(|mark| !is_in(ours.map(|row| &row.list), mark) && !is_in(unmarks, mark));
            fewest += new.count() + row.sealed().map(Sealed::marks).sum::<usize>();
        }
        fewest
    }

    fn take_in(&mut self, Incoming { row, place }: Incoming, now: Time) {
        let place = place.unwrap_or_else(|| {
            let origin = row.origin.map(|origin| Origin { is_copy: true, ..origin });
            self.rows.push(Arc::new(Row::new(row.namespace.clone(), row.settings, origin)));
            self.rows.len() - 1
        });
        let Some(ours) = self.rows.get_mut(place) else { return };
        ours.owner_unmarks.unite(row.owner_unmarks.in_order().iter().copied());
        ours.absorb(row, now);
        // Our own marks are all later than their post's unmark, so this touches only what came in.
        let mut changes = Vec::new();
        if let Some(unmarks) = self.undos.unmarks(&ours.namespace) {
            ours.cancel(place, unmarks, &mut changes);
        }
        change::apply(&changes, self, now);
    }
}

impl Row {
    /// What is live, and later than the target's erasure and clearing.
    fn copy_for(&self, target: &Undos, source: &Undos, now: Time) -> Self {
        let mut row = self.clone();
        row.expire(now);
        row.tidy();
        if let Some(barrier) = target.barrier(&row.namespace) {
            row.list.remove_within(Time::MIN..=barrier, |_| true);
            row.slices.retain(|slice| slice.last > barrier);
            // A filter that spans a clearing stays: in doubt, hide. Nothing from before an erasure may.
            let stays = |sealed: &&Sealed| sealed.last > barrier && Some(sealed.first) > target.erased_at;
            for slice in row.slices.iter_mut().filter(|slice| slice.first <= barrier) {
                slice.sealed = slice.sealed.iter().filter(stays).cloned().collect();
                slice.first = slice.sealed.iter().map(|sealed| sealed.first).fold(barrier.next(), Time::min);
            }
        }
        // Only a row's owner seals it, so no other user's unmarks can be missing from its filters.
        let unmarks = if row.is_copy() { Some(&self.owner_unmarks) } else { source.unmarks(&row.namespace) };
        row.owner_unmarks = List::default();
        if let Some(unmarks) = unmarks.filter(|_| row.settings.counted && row.sealed().next().is_some()) {
            let matters = |unmark: &Listed| row.sealed().any(|sealed| sealed.has(unmark.post));
            row.owner_unmarks = List::of(unmarks.in_order().iter().copied().filter(matters).collect());
        }
        row
    }

    fn absorb(&mut self, mut incoming: Self, now: Time) {
        for slice in &incoming.slices {
            let target = self.slice_covering(slice.span());
            target.sealed = joined(&target.sealed, &slice.sealed);
        }
        // Either side may have sealed marks that the other still lists.
        let mut own = self.list.clone();
        if self.settings.counted {
            own.remove_within(Time::MIN..=Time::MAX, |mark| self.has_sealed(mark, self));
        }
        let mut listed = std::mem::take(&mut incoming.list);
        listed.remove_within(Time::MIN..=Time::MAX, |mark| self.has_sealed(mark, &incoming));
        self.list = own;

        let before = self.list.clone();
        self.list.unite(listed.in_order().iter().copied());
        for slice in &incoming.slices {
            let grew = |list: &List| list.count_within(slice.span()) > before.count_within(slice.span());
            let (has_grown, counted) = (grew(&self.list), self.settings.counted);
            let Slice { generation, waiting_since, .. } = self.slice_covering(slice.span());
            *generation = if counted { slice.generation.max(*generation) } else { *generation };
            *waiting_since = if has_grown { Some(now) } else { slice.waiting_since.max(*waiting_since) };
        }
        self.stop_needless_waits();
    }

    /// Whether a filter here stands for `mark`, which `lister` has in its list. A count needs
    /// the very filter that this list became. Otherwise any will do that lasts as long.
    fn has_sealed(&self, mark: Listed, lister: &Self) -> bool {
        let generation = lister.slice_at(mark.time).map(|slice| slice.generation);
        let was_unmarked = || self.owner_unmarks.latest(mark.post) >= Some(mark.time);
        let is_its_own = |sealed: &Sealed| Some(sealed.generation) == generation && !was_unmarked();
        let mut sealed = self.slice_at(mark.time).into_iter().flat_map(|slice| &*slice.sealed);
        sealed.any(|sealed| {
            sealed.spans(mark.time) && (!self.settings.counted || is_its_own(sealed)) && sealed.has(mark.post)
        })
    }
}

/// Filters are copied whole, never ORed: that would need equal sizes and salts,
/// and would raise the rate far above the sum of the two.
///
/// Each of ours is matched at most once, since format 1 could seal the same posts
/// twice, and each filter then stands for an impression.
fn joined(ours: &[Sealed], theirs: &[Sealed]) -> Arc<[Sealed]> {
    let (mut all, mut unmatched) = (ours.to_vec(), (0..ours.len()).collect::<Vec<_>>());
    for incoming in theirs {
        let is_related = |&index: &usize| ours[index].is_related_to(incoming);
        match unmatched.iter().position(is_related).map(|place| unmatched.remove(place)) {
            Some(index) if ours[index].covers(incoming) => all[index].absorb(incoming),
            Some(index) => {
                all[index] = incoming.clone();
                all[index].absorb(&ours[index]);
            }
            None => all.push(incoming.clone()),
        }
    }
    all.into()
}
