//! Marking posts as seen, for one user or for many.

use std::sync::Arc;

use futures_util::StreamExt;

use super::batch::by_user;
use super::digest::Digest;
use super::limits::MAX_SKEW;
use super::update::WORK_A_MARK;
use super::{Engine, Error, Namespaces, keys};
use crate::bloom::PostHash;
use crate::history::{Answer, Draft, Namespace, Outcome, Recalled, RequestId, ReusedRequestId, Rpc, Time};

pub const FROM_THE_FUTURE: &str = "is more than 5 minutes in the future";

/// What became of a mark, as a receipt numbers it.
const RECORDED: u16 = 0;
const TOO_OLD: u16 = 1;
const ERASED: u16 = 2;
const USER_FULL: u16 = 3;
const TOO_NEW: u16 = 4;

fn result_of(code: u16) -> Result<Outcome, Error> {
    match code {
        RECORDED => Ok(Outcome::Recorded),
        TOO_OLD => Ok(Outcome::TooOld),
        ERASED => Ok(Outcome::Erased),
        USER_FULL => Err(Error::UserFull),
        _ => Err(Error::invalid("seen_at", FROM_THE_FUTURE)),
    }
}

/// Posts that one user saw at one time.
#[derive(Clone, Debug)]
pub struct Mark<'a> {
    pub user: &'a str,
    pub namespace: &'a str,
    pub posts: Vec<PostHash>,
    /// `None` is now.
    pub seen_at: Option<Time>,
}

/// A mark in a namespace that exists. Whatever depends on the time is checked
/// with the record, so that a retry gets the answer of the first try.
struct Checked {
    namespace: Namespace,
    posts: Vec<PostHash>,
    seen_at: Option<Time>,
}

impl Checked {
    fn new(mark: Mark<'_>, namespaces: &Namespaces) -> Result<Self, Error> {
        Ok(Self {
            namespace: namespaces.get(mark.namespace)?.clone(),
            posts: mark.posts,
            seen_at: mark.seen_at,
        })
    }

    fn apply(&self, draft: &mut Draft) -> u16 {
        if self.seen_at > Some(draft.now().plus(MAX_SKEW)) {
            return TOO_NEW;
        }
        match draft.mark(&self.namespace, &self.posts, self.seen_at) {
            Ok(Outcome::Recorded) => RECORDED,
            Ok(Outcome::TooOld) => TOO_OLD,
            Ok(Outcome::Erased) => ERASED,
            Err(_) => USER_FULL,
        }
    }
}

impl Engine {
    /// An empty `request_id` is none.
    pub async fn mark(&self, mark: Mark<'_>, request_id: &str) -> Result<Outcome, Error> {
        let (user, mark) = (mark.user, Checked::new(mark, &self.namespaces())?);
        result_of(self.mark_user(user, vec![mark], Rpc::MarkSeen, request_id).await?[0])
    }

    /// One result for each mark, with one write for each user.
    pub async fn mark_batch(&self, marks: Vec<Mark<'_>>, request_id: &str) -> Vec<Result<Outcome, Error>> {
        let (namespaces, mut results) = (self.namespaces(), vec![Ok(Outcome::Recorded); marks.len()]);
        let users = by_user(marks.into_iter().enumerate().filter_map(|(index, mark)| {
            let user = mark.user;
            Some((
                index,
                user,
                Checked::new(mark, &namespaces).map_err(|error| results[index] = Err(error)).ok()?,
            ))
        }));
        let mut writes =
            self.for_each_user(users.into_iter().map(move |(user, (indexes, marks))| async move {
                (indexes, self.mark_user(user, marks, Rpc::BatchMarkSeen, request_id).await)
            }));
        while let Some((indexes, written)) = writes.next().await {
            match written {
                Ok(codes) => {
                    indexes.into_iter().zip(codes).for_each(|(index, code)| results[index] = result_of(code))
                }
                Err(error) => indexes.into_iter().for_each(|index| results[index] = Err(error.clone())),
            }
        }
        results
    }

    /// Gives a code for each mark.
    async fn mark_user(
        &self,
        user: &str,
        marks: Vec<Checked>,
        rpc: Rpc,
        request_id: &str,
    ) -> Result<Vec<u16>, Error> {
        let id = RequestId::new(rpc, request_id, || digest(&marks));
        let work = marks.iter().map(|mark| WORK_A_MARK * (8 + mark.posts.len())).sum();
        let marks = Arc::new(marks);
        let applied = marks.clone();
        let edit = move |draft: &mut Draft| Ok(apply(&applied, id, draft)?);
        let (codes, is_new) = self.update(keys::user(user), move |_| work, edit).await?;
        let counts = self.0.counts.read();
        for (mark, _) in marks.iter().zip(&codes).filter(|(_, code)| is_new && **code == RECORDED) {
            counts.of(&mark.namespace.name).map(|counts| counts.marks.inc_by(mark.posts.len() as u64));
        }
        Ok(codes)
    }
}

/// Gives a code for each mark, and whether they were made just now and not recalled.
fn apply(
    marks: &[Checked],
    id: Option<RequestId>,
    draft: &mut Draft,
) -> Result<(Vec<u16>, bool), ReusedRequestId> {
    match draft.recall(id)? {
        Some(Recalled::Erased) => Ok((vec![ERASED; marks.len()], false)),
        Some(Recalled::Answered(answer)) => {
            let mut codes = answer.numbers().to_vec();
            codes.resize(marks.len(), RECORDED);
            Ok((codes, false))
        }
        None => {
            let codes: Vec<_> = marks.iter().map(|mark| mark.apply(draft)).collect();
            if marks.iter().zip(&codes).any(|(mark, &code)| code == RECORDED && !mark.posts.is_empty()) {
                let telling = codes.iter().rposition(|&code| code != RECORDED).map_or(0, |last| last + 1);
                draft.remember(id, || Answer::new(&codes[..telling]));
            }
            Ok((codes, true))
        }
    }
}

fn digest(marks: &[Checked]) -> u64 {
    Digest::of(|digest| {
        for mark in marks {
            digest.name(&mark.namespace.name);
            digest.time(mark.seen_at);
            digest.posts(&mark.posts);
        }
    })
}
