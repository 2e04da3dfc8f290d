//! Choosing pages without writing, and the checks that `Take` shares with that.

use std::collections::HashSet;
use std::num::NonZeroU8;
use std::time::Duration;

use futures_util::StreamExt;

use super::records::InUse;
use super::workers::LARGE_RECORD;
use super::{Engine, Error, Namespaces, keys};
use crate::history::{Consulted, Covered, History, Namespace, Page, Query, Quota, Record, Rules};

/// What one user's page is chosen by.
#[derive(Clone, Debug, Default)]
pub struct Filter<'a> {
    pub user: &'a str,
    pub namespaces: &'a [&'a str],
    /// Each with its namespace.
    pub look_back: Vec<(&'a str, Duration)>,
    pub max_impressions: Vec<(&'a str, NonZeroU8)>,
    pub quotas: Vec<(&'a str, Quota)>,
    pub query: Query,
}

/// A filter whose namespaces exist and suit their parts.
pub struct Selection {
    pub rules: Rules,
    pub query: Query,
}

impl Selection {
    /// A `hold` is consulted last, and puts `filter.` before the name of a bad field.
    pub fn new(filter: Filter<'_>, namespaces: &Namespaces, hold: Option<&Namespace>) -> Result<Self, Error> {
        let path = if hold.is_some() { "filter." } else { "" };
        let is_hold = |namespace: &Namespace| hold.is_some_and(|hold| hold.name == namespace.name);
        let named = namespaces.select(filter.namespaces)?.into_iter().filter(|namespace| !is_hold(namespace));
        let mut consulted: Vec<_> = named.map(Consulted::from).collect();
        for (name, time) in filter.look_back {
            let namespace = namespaces.get(name).ok();
            let Some(one) = consulted.iter_mut().find(|one| Some(&one.namespace) == namespace) else {
                let problem = if namespace.is_some_and(is_hold) {
                    "is the hold_namespace"
                } else {
                    "is not among the namespaces"
                };
                return Err(Error::invalid(format_args!("{path}look_back[{name:?}]"), problem));
            };
            one.look_back = Some(time);
        }
        consulted.extend(hold.map(Consulted::from));
        for (name, most) in filter.max_impressions {
            let refuse = |problem| Error::invalid(format_args!("{path}max_impressions[{name:?}]"), problem);
            let namespace = namespaces.get(name).ok();
            let one = consulted.iter_mut().find(|one| Some(&one.namespace) == namespace);
            let one = one.ok_or_else(|| refuse("is not among the namespaces"))?;
            if one.namespace.max_impressions.is_none() {
                return Err(refuse("does not count impressions: its config has no max_impressions"));
            }
            one.max_impressions = Some(most);
        }

        let (mut quotas, mut met) = (Vec::with_capacity(filter.quotas.len()), HashSet::new());
        let are_several = filter.quotas.len() > 1;
        for (index, (name, quota)) in filter.quotas.into_iter().enumerate() {
            let refuse =
                |field, problem| Error::invalid(format_args!("{path}quotas[{index}].{field}"), problem);
            let namespace = namespaces.get(name)?;
            if !namespace.exact
                || namespace.max_impressions.is_none()
                || namespace.min_impression_gap.is_some()
            {
                return Err(refuse(
                    "namespace",
                    "must be exact, with max_impressions and no min_impression_gap",
                ));
            } else if is_hold(namespace) {
                return Err(refuse("namespace", "is the hold_namespace"));
            } else if are_several && !met.insert((&namespace.name, quota.key)) {
                return Err(refuse("key", "has a quota in this namespace already"));
            }
            quotas.push((namespace.clone(), quota));
        }
        Ok(Self { rules: Rules { consulted, quotas, holds: hold.is_some() }, query: filter.query })
    }

    /// The most lookups that it can take.
    pub fn work(&self, history: &History) -> usize {
        let Self { rules, query } = self;
        let places: usize = rules.consulted.iter().map(|one| history.places(&one.namespace)).sum();
        let covered =
            |quota: &Quota| if let Covered::Posts(posts) = &quota.covered { posts.len() } else { 0 };
        let sorted =
            query.related.ids() + rules.quotas.iter().map(|(_, quota)| 8 + covered(quota)).sum::<usize>();
        (query.candidates.len() + sorted) * (8 + places) * if query.explain { 16 } else { 1 }
    }

    /// The work on the indexes that it needs first. Only in a large record can that be long.
    fn indexing(&self, record: &Record) -> usize {
        if record.stored_len() <= LARGE_RECORD {
            return 0;
        }
        let Rules { consulted, quotas, .. } = &self.rules;
        let read =
            consulted.iter().map(|one| &one.namespace).chain(quotas.iter().map(|(namespace, _)| namespace));
        4 * read.map(|namespace| record.history.unindexed(namespace)).max().unwrap_or(0)
    }
}

impl Engine {
    /// Gives the page with the rules whose places its drops name.
    pub async fn filter(&self, filter: Filter<'_>) -> Result<(Page, Rules), Error> {
        let (key, selection) = (keys::user(filter.user), Selection::new(filter, &self.namespaces(), None)?);
        let InUse { stored, room, .. } = self.0.records.read(key).await?;
        let (work, now) =
            (selection.work(&stored.record.history) + selection.indexing(&stored.record), self.now());
        let select = move || {
            let page = stored.record.history.select(&selection.rules, &selection.query, now);
            drop((stored, room));
            (page, selection)
        };
        let (page, selection) = self.0.records.workers.run(work, select).await?;
        self.count_page(&selection, &page);
        Ok((page, selection.rules))
    }

    /// One result for each filter, in order.
    pub async fn filter_batch(&self, filters: Vec<Filter<'_>>) -> Vec<Result<Page, Error>> {
        let mut results = vec![Err(Error::Internal); filters.len()];
        let calls = filters
            .into_iter()
            .enumerate()
            .map(move |(index, filter)| async move { (index, self.filter(filter).await) });
        let mut pages = self.for_each_user(calls);
        while let Some((index, result)) = pages.next().await {
            results[index] = result.map(|(page, _)| page);
        }
        results
    }

    pub(super) fn count_page(&self, Selection { rules, query }: &Selection, page: &Page) {
        let metrics = &self.0.metrics;
        metrics.candidates.inc_by(query.candidates.len() as u64);
        metrics.candidates_dropped.inc_by(page.looked_at.saturating_sub(page.unseen.len()) as u64);
        self.count_rate(&rules.consulted, page.false_positive_rate);
        let counts = self.0.counts.read();
        for (one, &(hidden, refilled)) in rules.consulted.iter().zip(&page.hidden_and_refilled) {
            if let Some(counts) = counts.of(&one.namespace.name).filter(|_| hidden > 0) {
                counts.drops.inc_by(hidden.into());
                counts.refills.inc_by(refilled.into());
            }
        }
        let hold = rules.consulted.last().filter(|_| rules.holds).map_or("", |hold| &hold.namespace.name);
        if let Some(counts) = counts.of(hold).filter(|_| query.limit > 0) {
            counts.pages.inc();
            counts.short_pages.inc_by((page.unseen.len() < query.limit).into());
        }
    }

    pub(super) fn count_rate(&self, consulted: &[Consulted], rate: f64) {
        self.0.metrics.estimated_false_positive_rate.observe(rate);
        if rate > consulted.iter().map(|one| one.namespace.false_positive_rate).sum() {
            self.0.metrics.filters_over_rate.inc();
        }
    }
}
