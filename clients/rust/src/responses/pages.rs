//! Pages, from `Filter` and `Take`.

use super::entry_index;
use crate::{Code, Error, proto};

/// The result of [`Client::filter`](crate::Client::filter) and [`Client::take`](crate::Client::take).
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Page {
    /// Unseen, in the order given, each once.
    pub post_ids: Vec<String>,
    /// Seen before, least recently first, to make up `min_results`. Show them after `post_ids`.
    pub refill_ids: Vec<String>,
    /// With `indexes_only`, in place of `post_ids`: places among the candidates, from 0.
    pub indexes: Vec<usize>,
    /// With `indexes_only`, in place of `refill_ids`.
    pub refill_indexes: Vec<usize>,
    /// With `explain`: each candidate that was looked at and is not among the unseen.
    pub drops: Vec<DroppedCandidate>,
    /// The error, if the call [failed open](crate::Client::with_fail_open). The page is then the first
    /// distinct candidates that are not excluded, seen or not.
    pub degraded: Option<Error>,
}

/// Why a candidate is not among the unseen.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DroppedCandidate {
    /// Its place among the candidates, from 0.
    pub index: usize,
    /// What dropped it.
    pub reason: DropReason,
    /// Its own id, one of its related ids, or a quota's key.
    pub id: String,
    /// The one that hides `id`, or that of the quota.
    pub namespace: String,
    /// False if the drop rests on Bloom bits, and so could be a false positive.
    pub certain: bool,
}

/// What dropped a candidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DropReason {
    /// One that this version of the client does not know.
    Unspecified,
    /// A namespace hides the id.
    Seen,
    /// The id is excluded, or is related to a post that is.
    Excluded,
    /// An earlier candidate has the same id, or brought it onto the page.
    Duplicate,
    /// The quota with that key has no room.
    Quota,
}

impl Page {
    pub(crate) fn of_filter(reply: proto::FilterResponse) -> Self {
        let proto::FilterResponse { post_ids, refill_ids, indexes, refill_indexes, drops } = reply;
        let page = Self::of_take(proto::TakeResponse { post_ids, refill_ids, indexes, refill_indexes });
        Self { drops: drops.into_iter().map(DroppedCandidate::read).collect(), ..page }
    }

    pub(crate) fn of_take(reply: proto::TakeResponse) -> Self {
        let widen = |indexes: Vec<u32>| indexes.into_iter().map(|index| index as usize).collect();
        Self {
            post_ids: reply.post_ids,
            refill_ids: reply.refill_ids,
            indexes: widen(reply.indexes),
            refill_indexes: widen(reply.refill_indexes),
            ..Self::default()
        }
    }
}

impl DroppedCandidate {
    fn read(drop: proto::DroppedCandidate) -> Self {
        let reason = match drop.reason() {
            proto::DropReason::Unspecified => DropReason::Unspecified,
            proto::DropReason::Seen => DropReason::Seen,
            proto::DropReason::Excluded => DropReason::Excluded,
            proto::DropReason::Duplicate => DropReason::Duplicate,
            proto::DropReason::Quota => DropReason::Quota,
        };
        Self {
            index: drop.index as usize,
            reason,
            id: drop.id,
            namespace: drop.namespace,
            certain: drop.certain,
        }
    }
}

/// The result of [`Client::batch_filter`](crate::Client::batch_filter) and
/// [`Client::batch_take`](crate::Client::batch_take).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BatchPages {
    /// For each entry, in order, what a single call would have given.
    pub results: Vec<Result<Page, Error>>,
}

impl BatchPages {
    pub(crate) fn read(
        pages: impl Iterator<Item = Page>,
        failures: Vec<proto::BatchFailure>,
        entries: usize,
    ) -> Result<Self, Error> {
        let mut results: Vec<_> = pages.map(Ok).collect();
        if results.len() != entries {
            return Err(Error::bad_reply(format_args!(
                "it has {} results for {entries} entries",
                results.len()
            )));
        }
        for failure in failures {
            let error = Error::new(Code::from_number(failure.code), failure.message);
            results[entry_index(failure.index, entries)?] = Err(error);
        }
        Ok(Self { results })
    }
}
