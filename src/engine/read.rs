//! The calls that never write.

use std::sync::Arc;

use super::{Engine, Error, keys};
use crate::bloom::PostHash;
use crate::history::{History, Namespace, Page, Query, Sighting, Summary, Time};

/// A post that a namespace has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hit {
    pub index: usize,
    pub namespace: Arc<str>,
    pub sighting: Sighting,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    /// The key and both parts of the record.
    pub stored_bytes: usize,
    /// The configured namespaces in which the user has live marks.
    pub namespaces: Vec<(Arc<str>, Summary)>,
}

impl Engine {
    pub async fn filter(&self, user: &str, namespaces: &[&str], query: &Query) -> Result<Page, Error> {
        let namespaces = self.0.namespaces.select(namespaces)?;
        let stored = self.0.records.read(keys::user(user)).await?;
        Ok(self.select(&stored.record.history, &namespaces, query, self.now()))
    }

    /// Sorted by post, then in the order of `namespaces`.
    pub async fn check(
        &self,
        user: &str,
        namespaces: &[&str],
        posts: &[PostHash],
    ) -> Result<Vec<Hit>, Error> {
        let namespaces = self.0.namespaces.select(namespaces)?;
        let stored = self.0.records.read(keys::user(user)).await?;
        let now = self.now();
        let mut hits = Vec::new();
        for namespace in namespaces {
            let view = stored.record.history.view(namespace, now);
            let hit = |(index, sighting)| Hit { index, namespace: namespace.name.clone(), sighting };
            hits.extend(view.sightings(posts).map(hit));
        }
        hits.sort_by_key(|hit| hit.index);
        Ok(hits)
    }

    pub async fn describe(&self, user: &str) -> Result<Description, Error> {
        let key = keys::user(user);
        let stored = self.0.records.read(key).await?;
        let now = self.now();
        let namespaces = (self.0.namespaces.all().iter())
            .map(|namespace| (namespace.name.clone(), stored.record.history.view(namespace, now).summary()))
            .filter(|(_, summary)| !summary.slices.is_empty())
            .collect();
        Ok(Description { stored_bytes: keys::stored_bytes(stored.record.stored_len()), namespaces })
    }

    /// [`History::select`], counted in the metrics.
    pub(super) fn select(
        &self,
        history: &History,
        namespaces: &[&Namespace],
        query: &Query,
        now: Time,
    ) -> Page {
        let page = history.select(namespaces, query, now);
        let metrics = &self.0.metrics;
        metrics.candidates.inc_by(query.candidates.len() as u64);
        metrics.candidates_dropped.inc_by(page.dropped as u64);
        metrics.estimated_false_positive_rate.observe(page.false_positive_rate);
        if page.false_positive_rate > namespaces.iter().map(|namespace| namespace.false_positive_rate).sum() {
            metrics.filters_over_rate.inc();
        }
        page
    }
}
