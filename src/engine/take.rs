//! Filtering and holding a page, as one step.

use std::sync::Arc;

use futures_util::StreamExt;

use super::batch::by_user;
use super::digest::Digest;
use super::filter::{Filter, Selection};
use super::update::WORK_A_MARK;
use super::{Engine, Error, Namespaces, keys};
use crate::history::{
    Answer, Covered, Draft, Namespace, Page, Recalled, RequestId, ReusedRequestId, Rpc, TAKES_KEPT,
};

#[derive(Clone, Debug, Default)]
pub struct Take<'a> {
    /// With at most 65,535 candidates.
    pub filter: Filter<'a>,
    pub hold: &'a str,
    /// An empty one is none.
    pub request_id: &'a str,
}

/// A Take whose namespaces exist and suit their parts.
struct Checked {
    selection: Selection,
    hold: Namespace,
    id: Option<RequestId>,
}

/// Whether a page was chosen just now, and not recalled.
type Taken = Result<(Page, bool), Error>;

impl Checked {
    fn new(Take { filter, hold, request_id }: Take<'_>, namespaces: &Namespaces) -> Result<Self, Error> {
        if filter.query.limit == 0 {
            return Err(Error::invalid("filter.limit", "is required: it is the size of the page"));
        } else if hold.is_empty() {
            return Err(Error::invalid("hold_namespace", "is required"));
        }
        let hold = namespaces.get(hold)?.clone();
        if hold.min_impression_gap.is_some() {
            return Err(Error::invalid(
                "hold_namespace",
                "has a min_impression_gap, so a page might count nothing",
            ));
        }
        let selection = Selection::new(filter, namespaces, Some(&hold))?;
        Ok(Self { id: RequestId::new(Rpc::Take, request_id, || digest(&selection)), selection, hold })
    }

    fn work(&self, draft: &Draft) -> usize {
        let query = &self.selection.query;
        self.selection.work(draft.history()) + WORK_A_MARK * query.limit.min(query.candidates.len())
    }

    fn apply(&self, draft: &mut Draft) -> Taken {
        let Selection { rules, query } = &self.selection;
        match draft.recall(self.id)? {
            Some(Recalled::Erased) => Ok((Page::default(), false)),
            Some(Recalled::Answered(answer)) => {
                Ok((recalled(answer.numbers(), query.candidates.len())?, false))
            }
            None => {
                let page = draft.history().select(rules, query, draft.now());
                draft.hold(&self.hold, &page)?;
                draft.remember(self.id, || answer(&page));
                Ok((page, true))
            }
        }
    }
}

impl Engine {
    /// Filters by the namespaces and the hold, and marks the page in the hold.
    pub async fn take(&self, take: Take<'_>) -> Result<Page, Error> {
        let (user, take) = (take.filter.user, Checked::new(take, &self.namespaces())?);
        self.take_for_user(user, vec![take]).await.pop().unwrap_or(Err(Error::Internal))
    }

    /// One result for each Take, in order, with one write for each user.
    pub async fn take_batch(&self, takes: Vec<Take<'_>>) -> Vec<Result<Page, Error>> {
        let too_many = Error::invalid(
            "filter.user_id",
            "has 16 Takes in this batch already, and a retry of more could repeat them",
        );
        let (namespaces, mut results) = (self.namespaces(), vec![Err(too_many); takes.len()]);
        let users = by_user(takes.into_iter().enumerate().filter_map(|(index, take)| {
            let user = take.filter.user;
            Some((
                index,
                user,
                Checked::new(take, &namespaces).map_err(|error| results[index] = Err(error)).ok()?,
            ))
        }));
        let mut writes =
            self.for_each_user(users.into_iter().map(move |(user, (indexes, mut takes))| async move {
                takes.truncate(TAKES_KEPT);
                (indexes, self.take_for_user(user, takes).await)
            }));
        while let Some((indexes, pages)) = writes.next().await {
            indexes.into_iter().zip(pages).for_each(|(index, page)| results[index] = page);
        }
        results
    }

    async fn take_for_user(&self, user: &str, takes: Vec<Checked>) -> Vec<Result<Page, Error>> {
        let takes = Arc::new(takes);
        let (measured, applied) = (takes.clone(), takes.clone());
        let work = move |draft: &Draft| measured.iter().map(|take| take.work(draft)).sum();
        let edit = move |draft: &mut Draft| Ok(applied.iter().map(|take| take.apply(draft)).collect());
        let taken: Vec<Taken> = self
            .update(keys::user(user), work, edit)
            .await
            .unwrap_or_else(|error| vec![Err(error); takes.len()]);
        let count = |(taken, take): (Taken, &Checked)| {
            let (page, is_new) = taken?;
            if is_new {
                self.count_page(&take.selection, &page);
            }
            Ok(page)
        };
        taken.into_iter().zip(&*takes).map(count).collect()
    }
}

/// The number of unseen candidates, their indexes, then those of the refills.
fn answer(page: &Page) -> Answer {
    let indexes = page.unseen.iter().chain(&page.refills).map(|&index| index as u16);
    Answer::new(&[page.unseen.len() as u16].into_iter().chain(indexes).collect::<Vec<_>>())
}

/// An answer that does not fit the candidates belongs to other content with the same digest.
fn recalled(answer: &[u16], candidates: usize) -> Result<Page, ReusedRequestId> {
    let (unseen, refills) = (answer.split_first())
        .filter(|(_, indexes)| indexes.iter().all(|&index| usize::from(index) < candidates))
        .and_then(|(&count, indexes)| indexes.split_at_checked(count.into()))
        .ok_or(ReusedRequestId)?;
    let widen = |indexes: &[u16]| indexes.iter().map(|&index| index.into()).collect();
    Ok(Page::recalled(widen(unseen), widen(refills)))
}

/// A look-back, a quota or a cap adds to it only where there is one, so a retry of a call
/// without them matches the receipt that an earlier version left.
fn digest(Selection { rules, query }: &Selection) -> u64 {
    Digest::of(|digest| {
        digest.number(rules.consulted.len() as u64);
        rules.consulted.iter().for_each(|one| digest.name(&one.namespace.name));
        digest.posts(&query.candidates);
        digest.posts(&query.excluded);
        digest.number(query.limit as u64);
        digest.number(query.min_results as u64);
        for (post, related) in query.related.entries() {
            digest.number(post.0);
            digest.posts(related);
        }
        for (one, time) in rules.consulted.iter().filter_map(|one| Some((one, one.look_back?))) {
            digest.name(&one.namespace.name);
            digest.number(time.as_micros() as u64);
        }
        for (namespace, quota) in &rules.quotas {
            digest.name(&namespace.name);
            digest.number(quota.key.0);
            match &quota.covered {
                Covered::All => digest.number(u64::MAX),
                Covered::Posts(posts) => digest.posts(posts),
            }
        }
        let caps = (rules.consulted.iter().map(|one| one.max_impressions))
            .chain(rules.quotas.iter().map(|(_, quota)| quota.max_impressions));
        for (place, cap) in caps.enumerate().filter_map(|(place, cap)| Some((place, cap?))) {
            digest.name("max_impressions");
            digest.number(place as u64);
            digest.number(cap.get().into());
        }
    })
}
