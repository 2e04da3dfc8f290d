//! Filtering and holding a page, as one step.

use super::digest::Digest;
use super::update::{Edit, Work};
use super::{Engine, Error, keys};
use crate::history::{Answer, History, Namespace, Page, Query, Request, Rpc};

impl Engine {
    /// Filters by `namespaces` and `hold`, and marks the page in `hold`.
    /// An empty `request_id` is none. `query` has at most 65,535 candidates.
    pub async fn take(
        &self,
        user: &str,
        namespaces: &[&str],
        query: Query,
        hold: &str,
        request_id: &str,
    ) -> Result<Page, Error> {
        if query.limit == 0 {
            return Err(Error::Invalid {
                field: "filter.limit",
                problem: "is required: it is the size of the page",
            });
        }
        if hold.is_empty() {
            return Err(Error::Invalid { field: "hold_namespace", problem: "is required" });
        }
        let hold = self.0.namespaces.get(hold)?.clone();
        if hold.max_impressions.is_some() {
            let problem = "has max_impressions, so one mark would not hold a post";
            return Err(Error::Invalid { field: "hold_namespace", problem });
        }
        let mut consulted: Vec<_> = self.0.namespaces.select(namespaces)?.into_iter().cloned().collect();
        consulted.retain(|namespace| *namespace != hold);
        consulted.push(hold.clone());

        let request =
            (!request_id.is_empty()).then(|| Request::new(Rpc::Take, request_id, digest(&consulted, &query)));
        let work = Work::of(
            query.candidates.len() + query.related.iter().map(|entry| entry.related.len()).sum::<usize>(),
        );
        let engine = self.clone();
        let edit = move |history: &mut History, now| {
            if let Some(answer) = request.map(|request| history.recall(request)).transpose()?.flatten() {
                // Stored again, since the first try may not have reached the store's replicas.
                return Ok(Edit::Store(recalled(&answer, &query)?));
            }
            let page = engine.select(history, &consulted.iter().collect::<Vec<_>>(), &query, now);
            let held = query.ids_on(&page);
            history.mark(&hold, &held, None, now)?;
            match request {
                Some(request) => history.remember(request, answer(&page), now),
                None if held.is_empty() => return Ok(Edit::Skip(page)),
                None => {}
            }
            Ok(Edit::Store(page))
        };
        self.update(keys::user(user), work, edit).await
    }
}

/// The number of unseen candidates, their indexes, then those of the refills.
fn answer(page: &Page) -> Answer {
    let indexes = page.unseen.iter().chain(&page.refills).map(|&index| index as u16);
    [page.unseen.len() as u16].into_iter().chain(indexes).collect()
}

/// An answer that does not fit the query belongs to other content with the same digest.
fn recalled(answer: &[u16], query: &Query) -> Result<Page, Error> {
    let (unseen, refills) = (answer.split_first())
        .filter(|(_, indexes)| indexes.iter().all(|&index| usize::from(index) < query.candidates.len()))
        .and_then(|(&count, indexes)| indexes.split_at_checked(count.into()))
        .ok_or(crate::history::ReusedRequestId)?;
    let widen = |indexes: &[u16]| indexes.iter().map(|&index| index.into()).collect();
    Ok(Page { unseen: widen(unseen), refills: widen(refills), ..Page::default() })
}

fn digest(namespaces: &[Namespace], query: &Query) -> u64 {
    let mut digest = Digest::default();
    digest.number(namespaces.len() as u64);
    namespaces.iter().for_each(|namespace| digest.name(&namespace.name));
    digest.posts(&query.candidates);
    digest.posts(&query.excluded);
    digest.number(query.limit as u64);
    digest.number(query.min_results as u64);
    for entry in &query.related {
        digest.number(entry.post.0);
        digest.posts(&entry.related);
    }
    digest.finish()
}
