//! Choosing pages without writing, and the checks that `Take` shares with that.

use std::collections::HashSet;
use std::num::NonZeroU8;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::task::JoinSet;

use super::{Engine, Error, Namespaces, keys};
use crate::history::{Consulted, Namespace, Page, Query, Quota, Record, Rules};
use crate::store::Key;

/// A batch is shared out in tasks, so that it runs on every core.
const FILTERS_A_TASK: usize = 16;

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

impl Filter<'_> {
    /// Checks that the namespaces exist and suit their parts. A `hold` is consulted
    /// last, and puts `filter.` before the name of a bad field.
    pub(super) fn resolve(
        self,
        namespaces: &Namespaces,
        hold: Option<&Namespace>,
    ) -> Result<(Rules, Query), Error> {
        let path = if hold.is_some() { "filter." } else { "" };
        let is_hold = |namespace: &Namespace| hold.is_some_and(|hold| hold.name == namespace.name);
        let named = namespaces.select(self.namespaces)?.into_iter().filter(|namespace| !is_hold(namespace));
        let mut consulted: Vec<_> = named.map(Consulted::from).collect();
        for (name, time) in self.look_back {
            let namespace = namespaces.find(name);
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
        for (name, most) in self.max_impressions {
            let refuse = |problem| Error::invalid(format_args!("{path}max_impressions[{name:?}]"), problem);
            let namespace = namespaces.find(name);
            let one = consulted.iter_mut().find(|one| Some(&one.namespace) == namespace);
            let one = one.ok_or_else(|| refuse("is not among the namespaces"))?;
            if one.namespace.max_impressions.is_none() {
                return Err(refuse("does not count impressions: its config has no max_impressions"));
            }
            one.max_impressions = Some(most);
        }

        let (mut quotas, mut met) = (Vec::with_capacity(self.quotas.len()), HashSet::new());
        let are_several = self.quotas.len() > 1;
        for (index, (name, quota)) in self.quotas.into_iter().enumerate() {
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
        Ok((Rules { consulted, quotas, holds: hold.is_some() }, self.query))
    }
}

impl Engine {
    /// Gives the page with the rules whose places its drops name.
    pub async fn filter(&self, filter: Filter<'_>) -> Result<(Page, Rules), Error> {
        self.choose(keys::user(filter.user), filter.resolve(&self.namespaces(), None)?).await
    }

    /// One result for each filter, in order.
    pub async fn filter_batch(&self, filters: Vec<Filter<'_>>) -> Vec<Result<Page, Error>> {
        let (namespaces, mut tasks) = (self.namespaces(), JoinSet::new());
        let mut pages: Vec<_> = filters.iter().map(|_| Err(Error::Internal)).collect();
        let mut resolved =
            filters.into_iter().map(|filter| (keys::user(filter.user), filter.resolve(&namespaces, None)));
        for start in (0..pages.len()).step_by(FILTERS_A_TASK) {
            let (engine, share) = (self.clone(), Vec::from_iter(resolved.by_ref().take(FILTERS_A_TASK)));
            let permit = self.0.batched_users.clone().acquire_many_owned(share.len() as u32).await;
            tasks.spawn(async move {
                let (engine, _permit) = (&engine, permit);
                let page = |(key, resolved)| async move { Ok(engine.choose(key, resolved?).await?.0) };
                (start, join_all(share.into_iter().map(page)).await)
            });
        }
        while let Some(ended) = tasks.join_next().await {
            let (start, share) = ended.unwrap_or_default();
            pages[start..].iter_mut().zip(share).for_each(|(place, page)| *place = page);
        }
        pages
    }

    async fn choose(&self, key: Key, (rules, query): (Rules, Query)) -> Result<(Page, Rules), Error> {
        let in_use = self.read(key).await?;
        let is_long = in_use.stored.record.is_long_to_select(&rules, &query);
        let select = |record: &Record, now| (record.history.select(&rules, &query, now), rules, query);
        let (page, rules, query) = self.work_on(in_use, is_long, select).await?;
        self.count_page(&rules, &query, &page);
        Ok((page, rules))
    }
}
