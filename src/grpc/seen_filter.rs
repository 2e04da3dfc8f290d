//! Service `SeenFilter`.

use std::sync::Arc;

use tonic::{Response, Status};

use super::codec::Encoded;
use super::generated::seen_filter_server::SeenFilter;
use super::validate::{self, timestamp};
use super::{Call, Reply, reply, status, wire};
use crate::engine::{Engine, Mark};
use crate::history::{Outcome, SliceSummary};
use crate::proto;
use crate::traffic::Traffic;

pub struct Service {
    pub engine: Engine,
    pub traffic: Arc<Traffic>,
}

impl Service {
    fn accept_mark<'a>(&self, sent: &wire::Mark<'a>) -> Result<Mark<'a>, Status> {
        let mark = validate::mark(sent)?;
        self.traffic.record_marks(mark.user, &sent.post_ids);
        Ok(mark)
    }

    fn accept_user<'a>(&self, user_id: &'a str, field: &str) -> Result<&'a str, Status> {
        self.traffic.record_call(validate::id(user_id, field)?);
        Ok(user_id)
    }
}

#[tonic::async_trait]
impl SeenFilter for Service {
    async fn mark_seen(&self, call: Call<proto::MarkSeenRequest>) -> Reply<proto::MarkSeenResponse> {
        let sent = wire::Mark::parse(&call.get_ref().0)?;
        let request_id = validate::optional(sent.request_id, "request_id")?;
        let outcome = match self.engine.mark(self.accept_mark(&sent)?, request_id).await? {
            Outcome::Recorded => proto::Outcome::Recorded,
            Outcome::TooOld => proto::Outcome::TooOld,
            Outcome::Erased => proto::Outcome::Erased,
        };
        reply(&proto::MarkSeenResponse { outcome: outcome.into() })
    }

    async fn batch_mark_seen(
        &self,
        call: Call<proto::BatchMarkSeenRequest>,
    ) -> Reply<proto::BatchMarkSeenResponse> {
        let batch = wire::Batch::parse(&call.get_ref().0)?;
        let request_id = validate::optional(batch.request_id, "request_id")?;
        let failure = |index, status: Status| proto::MarkFailure {
            index,
            code: status.code().into(),
            message: status.message().to_owned(),
        };

        let mut response = proto::BatchMarkSeenResponse::default();
        let (mut indexes, mut marks) = (Vec::new(), Vec::new());
        for (sent, index) in batch.marks.iter().zip(0..) {
            match self.accept_mark(sent) {
                Ok(mark) => {
                    indexes.push(index);
                    marks.push(mark);
                }
                Err(status) => response.failures.push(failure(index, status)),
            }
        }
        for (index, result) in indexes.into_iter().zip(self.engine.mark_batch(marks, request_id).await?) {
            match result {
                Ok(Outcome::Recorded) => response.recorded_entries += 1,
                Ok(Outcome::TooOld | Outcome::Erased) => response.ignored_entries += 1,
                Err(error) => response.failures.push(failure(index, error.into())),
            }
        }
        response.failures.sort_by_key(|failure| failure.index);
        reply(&response)
    }

    async fn filter(&self, call: Call<proto::FilterRequest>) -> Reply<proto::FilterResponse> {
        let filter = wire::Filter::parse(&call.get_ref().0)?;
        let query = validate::query(&filter, "")?;
        self.traffic.record_call(filter.user_id);
        let page = self.engine.filter(filter.user_id, &filter.namespaces, &query).await?;
        Ok(Response::new(Encoded::from_bytes(wire::encode_page(&filter.post_ids, &page))))
    }

    async fn check(&self, call: Call<proto::CheckRequest>) -> Reply<proto::CheckResponse> {
        let check = wire::Filter::parse_check(&call.get_ref().0)?;
        let query = validate::query(&check, "")?;
        self.traffic.record_call(check.user_id);
        let hits = self.engine.check(check.user_id, &check.namespaces, &query.candidates).await?;
        let hits = hits.into_iter().map(|hit| proto::Hit {
            index: hit.index as u32,
            namespace: hit.namespace.to_string(),
            impressions: hit.sighting.impressions,
            hidden: hit.sighting.hidden,
            certain: hit.sighting.certain,
            last_seen_after: Some(timestamp(hit.sighting.last_seen_after)),
            last_seen_before: Some(timestamp(hit.sighting.last_seen_before)),
        });
        reply(&proto::CheckResponse { hits: hits.collect() })
    }

    async fn take(&self, call: Call<proto::TakeRequest>) -> Reply<proto::TakeResponse> {
        let take = wire::Take::parse(&call.get_ref().0)?;
        let filter = take.filter.ok_or_else(|| status::invalid("filter", "is required"))?;
        let query = validate::query(&filter, "filter.")?;
        let hold = validate::optional(take.hold_namespace, "hold_namespace")?;
        let request_id = validate::optional(take.request_id, "request_id")?;
        self.traffic.record_call(filter.user_id);
        let page = self.engine.take(filter.user_id, &filter.namespaces, query, hold, request_id).await?;
        Ok(Response::new(Encoded::from_bytes(wire::encode_page(&filter.post_ids, &page))))
    }

    async fn describe_user(
        &self,
        call: Call<proto::DescribeUserRequest>,
    ) -> Reply<proto::DescribeUserResponse> {
        let request = call.get_ref().decode()?;
        let description = self.engine.describe(self.accept_user(&request.user_id, "user_id")?).await?;
        let slice = |slice: &SliceSummary| proto::SliceState {
            first_seen_at: Some(timestamp(slice.first_mark)),
            last_seen_at: Some(timestamp(slice.last_mark)),
            expires_at: Some(timestamp(slice.expires)),
            mark_count: slice.marks as u32,
            sealed_mark_count: slice.sealed_marks as u32,
        };
        let namespaces = description.namespaces.iter().map(|(name, summary)| proto::NamespaceState {
            name: name.to_string(),
            mark_count: summary.marks() as u32,
            estimated_false_positive_rate: summary.false_positive_rate,
            slices: summary.slices.iter().map(slice).collect(),
        });
        reply(&proto::DescribeUserResponse {
            stored_bytes: description.stored_bytes as u32,
            namespaces: namespaces.collect(),
        })
    }

    async fn merge_users(&self, call: Call<proto::MergeUsersRequest>) -> Reply<proto::MergeUsersResponse> {
        let request = call.get_ref().decode()?;
        let source = validate::id(&request.source_user_id, "source_user_id")?;
        self.engine.merge(source, self.accept_user(&request.target_user_id, "target_user_id")?).await?;
        reply(&proto::MergeUsersResponse {})
    }

    async fn forget_user(&self, call: Call<proto::ForgetUserRequest>) -> Reply<proto::ForgetUserResponse> {
        // Not recorded as traffic: an erasure must not put the id in a top list.
        self.engine.forget(validate::id(&call.get_ref().decode()?.user_id, "user_id")?).await?;
        reply(&proto::ForgetUserResponse {})
    }

    async fn list_namespaces(
        &self,
        _: Call<proto::ListNamespacesRequest>,
    ) -> Reply<proto::ListNamespacesResponse> {
        let namespaces = self.engine.namespaces().all().iter().map(|namespace| proto::NamespaceSettings {
            name: namespace.name.to_string(),
            window: namespace.window.duration().try_into().ok(),
            slices: namespace.slices.into(),
            false_positive_rate: namespace.false_positive_rate,
            exact: namespace.exact,
            max_impressions: namespace.max_impressions.map_or(0, |max| max.get().into()),
            refill: namespace.refill,
        });
        reply(&proto::ListNamespacesResponse { namespaces: namespaces.collect() })
    }
}
