//! Filtering and holding a page, as one step, and giving it back.

use std::num::NonZeroU8;

use super::batch::{by_user, in_order};
use super::digest::Digest;
use super::mark::marks_op;
use super::records::Admit;
use super::writer::Written;
use super::{Engine, Error, Filter, Mark, Namespaces, keys};
use crate::bloom::PostHash;
use crate::history::{
    BadTicket, Covered, Op, Outcome, Page, Query, Reply, RequestId, Rpc, Rules, TAKES_KEPT, Ticket,
};
use crate::store::Key;

/// A batch for more users than this is taken for a job, such as a push to all of them.
const MOST_ACTIVE_USERS: usize = 100;

#[derive(Clone, Debug, Default)]
pub struct Take<'a> {
    /// With at most 65,535 candidates.
    pub filter: Filter<'a>,
    pub hold: &'a str,
    /// An empty one is none.
    pub request_id: &'a str,
    /// They are recorded first, for the filter's user.
    pub marks: Vec<Mark<'a>>,
    pub is_releasable: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Taken {
    pub page: Page,
    /// One for each of the Take's marks.
    pub marks: Vec<Result<Outcome, Error>>,
    /// Empty unless it is releasable.
    pub ticket: Vec<u8>,
}

impl<'a> Take<'a> {
    /// Adds an op for its marks if it has any, and one for itself. Gives the marks' namespaces.
    fn add_ops(self, ops: &mut Vec<Op>, namespaces: &Namespaces) -> Result<Vec<&'a str>, Error> {
        let Self { filter, hold, request_id, marks, is_releasable } = self;
        if filter.query.limit == 0 {
            return Err(Error::invalid("filter.limit", "is required: it is the size of the page"));
        } else if hold.is_empty() {
            return Err(Error::invalid("hold_namespace", "is required"));
        }
        let hold = namespaces.get(hold)?;
        if hold.min_impression_gap.is_some() {
            return Err(Error::invalid(
                "hold_namespace",
                "has a min_impression_gap, so a page might count nothing",
            ));
        }
        let (rules, query) = filter.resolve(namespaces, Some(hold))?;
        let (op, names) = marks_op(marks, namespaces, Rpc::TakeMarks, request_id);
        ops.extend((!names.is_empty()).then_some(op));
        let id = RequestId::new(Rpc::Take, request_id, || digest(&rules, &query, is_releasable));
        ops.push(Op::Take { rules, query, is_releasable, id });
        Ok(names)
    }
}

impl Engine {
    /// Filters by the namespaces and the hold, and marks the page in the hold.
    pub async fn take(&self, take: Take<'_>) -> Result<Taken, Error> {
        let key = keys::user(take.filter.user);
        self.take_for_user(Admit::Yes, key, vec![take], &self.namespaces())
            .await?
            .pop()
            .ok_or(Error::Internal)?
    }

    /// One result for each Take, in order, with one write for each user. A job's users enter the
    /// cache only while it has room, since most of them will not call soon.
    pub async fn take_batch(&self, takes: Vec<Take<'_>>) -> Vec<Result<Taken, Error>> {
        let (namespaces, groups) = (self.namespaces(), by_user(takes, |take| take.filter.user));
        let is_job = groups.len() > MOST_ACTIVE_USERS && self.0.records.is_cache_full();
        let call = |key, takes: Vec<_>| {
            // A user who sends marks is not idle.
            let is_idle = is_job && takes.iter().all(|take: &Take<'_>| take.marks.is_empty());
            self.take_for_user(if is_idle { Admit::Discard } else { Admit::Yes }, key, takes, &namespaces)
        };
        in_order(self.for_each_user(groups, call).await)
    }

    async fn take_for_user(
        &self,
        admit: Admit,
        key: Key,
        takes: Vec<Take<'_>>,
        namespaces: &Namespaces,
    ) -> Result<Vec<Result<Taken, Error>>, Error> {
        let (mut ops, mut planned, mut count) = (Vec::with_capacity(2), Vec::with_capacity(takes.len()), 0);
        for take in takes {
            let too_many = "has 16 Takes in this batch already, and a retry of more could repeat them";
            let plan = match count {
                TAKES_KEPT => Err(Error::invalid("filter.user_id", too_many)),
                _ => take.add_ops(&mut ops, namespaces),
            };
            count += usize::from(plan.is_ok());
            planned.push(plan);
        }
        let written =
            if ops.is_empty() { Err(Error::Internal) } else { self.write_with(admit, key, ops).await };
        let Written { ops, replies, stored, .. } = match written {
            Ok(written) => written,
            Err(error) => return Ok(planned.into_iter().map(|plan| plan.and(Err(error.clone()))).collect()),
        };

        let (mut written, mut results) = (ops.into_iter().zip(replies), Vec::with_capacity(planned.len()));
        for plan in planned {
            let taken = async {
                let (names, mut marks) = (plan?, Vec::new());
                if !names.is_empty() {
                    let (count, stored) = (names.len(), stored.as_ref().ok_or(Error::Internal)?);
                    let results = self.finish_marks(key, stored, written.next(), names, namespaces).await;
                    marks = results.unwrap_or_else(|error| vec![Err(error); count]);
                }
                let Reply::Page(mut page) = written.next().ok_or(Error::Internal)?.1?.told() else {
                    return Err(Error::Internal);
                };
                let ticket = page.ticket.take().map(|mut ticket| {
                    ticket.start = ticket.start.plus(self.time_advanced());
                    ticket.encode(keys::salt(key))
                });
                Ok(Taken { page, marks, ticket: ticket.unwrap_or_default() })
            };
            results.push(taken.await);
        }
        Ok(results)
    }

    /// Gives back `posts` of the ticket's page, or all if there are none. Gives how many were held.
    pub async fn release(&self, user: &str, ticket: &[u8], posts: &[PostHash]) -> Result<usize, Error> {
        let (key, refuse) = (keys::user(user), |problem| Err(Error::invalid("ticket", problem)));
        let mut ticket = match Ticket::decode(ticket, keys::salt(key)) {
            Ok(ticket) => ticket,
            _ if ticket.is_empty() => {
                return refuse("is empty. Only a releasable Take that was answered gives one");
            }
            Err(BadTicket::Damaged) => return refuse("is damaged. Send exactly the bytes that Take gave"),
            Err(BadTicket::OtherUsers) => return refuse("is another user's"),
        };
        ticket.start = ticket.start.minus(self.time_advanced());
        let (places, mut wanted) = (ticket.places(), vec![posts.is_empty(); ticket.page_len()]);
        for (index, &post) in posts.iter().enumerate() {
            let refusal = || Error::invalid(format_args!("post_ids[{index}]"), "is not on the ticket's page");
            wanted[places.of(post).ok_or_else(refusal)? as usize] = true;
        }
        match self.write(key, Op::Release { ticket, wanted }).await?? {
            Reply::Released(count) => Ok(count),
            _ => Err(Error::Internal),
        }
    }
}

/// A Take's marks are no part of it, since they take effect once by themselves.
fn digest(rules: &Rules, query: &Query, is_releasable: bool) -> u64 {
    Digest::of(|digest| {
        let cap = |cap: Option<NonZeroU8>| cap.map_or(0, |cap| cap.get().into());
        digest.number(rules.consulted.len() as u64);
        for one in &rules.consulted {
            digest.name(&one.namespace.name);
            digest.number(one.look_back.unwrap_or_default().as_micros() as u64);
            digest.number(cap(one.max_impressions));
        }
        digest.posts(&query.candidates);
        digest.posts(&query.excluded);
        digest.number(query.limit as u64);
        digest.number(query.min_results as u64);
        digest.number(rules.quotas.len() as u64);
        for (namespace, quota) in &rules.quotas {
            digest.name(&namespace.name);
            digest.number(quota.key.0);
            digest.number(cap(quota.max_impressions));
            match &quota.covered {
                Covered::All => digest.number(u64::MAX),
                Covered::Posts(posts) => digest.posts(posts),
            }
        }
        digest.number(is_releasable.into());
        digest.number(rules.mutes.len() as u64);
        for (namespace, mute) in &rules.mutes {
            digest.name(&namespace.name);
            digest.number(mute.key.0);
            digest.posts(&mute.posts);
        }
        for (post, related) in query.related.entries() {
            digest.number(post.0);
            digest.posts(related);
        }
    })
}
