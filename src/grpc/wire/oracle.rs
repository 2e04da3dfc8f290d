//! Holds the hand-written readers against prost, for the tests and the fuzzer.

use prost::Message;
use tonic::Status;

use super::{Batch, Costly, Filter, Ids, Mark, Take};
use crate::proto;

fn strings(ids: &Ids<'_>) -> Vec<String> {
    ids.iter().map(|id| String::from_utf8_lossy(id).into_owned()).collect()
}

fn filter(filter: &Filter<'_>) -> proto::FilterRequest {
    let related =
        |(post_id, ids): &(&str, _)| proto::Related { post_id: (*post_id).into(), related_ids: strings(ids) };
    proto::FilterRequest {
        user_id: filter.user_id.into(),
        post_ids: strings(&filter.post_ids),
        namespaces: filter.namespaces.iter().map(|&name| name.into()).collect(),
        limit: filter.limit,
        exclude_ids: strings(&filter.exclude_ids),
        related: filter.related.iter().map(related).collect(),
        min_results: filter.min_results,
    }
}

fn mark(mark: &Mark<'_>) -> proto::Mark {
    proto::Mark {
        user_id: mark.user_id.into(),
        post_ids: strings(&mark.post_ids),
        namespace: mark.namespace.into(),
        seen_at: mark.seen_at,
    }
}

/// Whether both accept `bytes`.
fn compare<T: Message + Default + std::fmt::Debug>(
    bytes: &[u8],
    ours: Result<T, Status>,
) -> Result<bool, String> {
    match (ours, T::decode(bytes)) {
        // Compared as bytes, since a cost may be NaN.
        (Ok(ours), Ok(theirs)) if ours.encode_to_vec() == theirs.encode_to_vec() => Ok(true),
        (Err(_), Err(_)) => Ok(false),
        // prost has no limits on counts.
        (Err(refusal), Ok(_)) if refusal.message().contains("at most") => Ok(false),
        (ours, theirs) => Err(format!("on {bytes:02x?} we read {ours:?}, but prost {theirs:?}")),
    }
}

/// Reads `bytes` as each kind of request. Gives how many kinds accept them, or
/// the first disagreement with prost.
pub fn agree_with_prost(bytes: &[u8]) -> Result<usize, String> {
    let mark_seen = Mark::parse(bytes).map(|read| {
        let proto::Mark { user_id, post_ids, namespace, seen_at } = mark(&read);
        proto::MarkSeenRequest { user_id, post_ids, namespace, seen_at, request_id: read.request_id.into() }
    });
    let batch = Batch::parse(bytes).map(|read| proto::BatchMarkSeenRequest {
        marks: read.marks.iter().map(mark).collect(),
        request_id: read.request_id.into(),
    });
    let check = Filter::parse_check(bytes).map(|read| {
        let proto::FilterRequest { user_id, post_ids, namespaces, .. } = filter(&read);
        proto::CheckRequest { user_id, post_ids, namespaces }
    });
    let take = Take::parse(bytes).map(|read| proto::TakeRequest {
        filter: read.filter.as_ref().map(filter),
        hold_namespace: read.hold_namespace.into(),
        request_id: read.request_id.into(),
    });
    let costly = Costly::parse(bytes).map(|read| proto::SetCostlyPostsRequest {
        namespace: read.namespace.into(),
        posts: read.posts.iter().map(|&(id, cost)| proto::CostlyPost { post_id: id.into(), cost }).collect(),
    });
    let accepted = [
        compare(bytes, mark_seen)?,
        compare(bytes, batch)?,
        compare(bytes, Filter::parse(bytes).map(|read| filter(&read)))?,
        compare(bytes, check)?,
        compare(bytes, take)?,
        compare(bytes, costly)?,
    ];
    Ok(accepted.into_iter().filter(|&accepted| accepted).count())
}
