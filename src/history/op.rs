//! Every write, as data. An op that is refused changes no answer.

use super::change::Change;
use super::draft::Draft;
use super::receipts::{Answer, Recalled, Receipt};
use super::{Marks, Merge, Merged, Namespace, Outcome, Page, Query, RequestId, Rules, Time};
use crate::bloom::PostHash;

pub enum Op {
    /// One user's entries of a call.
    Marks {
        entries: Vec<Marks>,
        id: Option<RequestId>,
    },
    /// The rules have a hold, and the query at most 65,535 candidates.
    Take {
        rules: Rules,
        query: Query,
        id: Option<RequestId>,
    },
    /// Without `at`, it cancels every mark so far.
    Unmark {
        namespaces: Vec<Namespace>,
        posts: Vec<PostHash>,
        at: Option<Time>,
        id: Option<RequestId>,
    },
    /// A namespace that is not configured can be cleared only of a user who has it.
    Clear {
        namespace: String,
        is_configured: bool,
        id: Option<RequestId>,
    },
    Merge(Merge),
    Forget,
    /// Writes a base if that is worth it, or in any case.
    Sweep {
        must_rewrite: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    /// One for each entry.
    Marks(Vec<Result<Outcome, Refusal>>),
    Page(Page),
    Merged(Vec<Merged>),
    Done,
    /// What the first try of this request answered. Nothing was done now.
    Recalled(Box<Reply>),
}

impl Reply {
    /// What the caller is told, which is the same for a retry.
    pub fn told(self) -> Self {
        if let Self::Recalled(reply) = self { *reply } else { self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It would take the user past [`super::MAX_MARKS`].
    UserFull,
    /// Its time is more than [`super::MAX_SKEW`] ahead.
    FromTheFuture,
    UnknownNamespace,
    /// The request id is remembered with other content.
    ReusedRequestId,
}

/// What can become of an entry of marks. A receipt has its place here.
const MARK_RESULTS: [Result<Outcome, Refusal>; 6] = [
    Ok(Outcome::Recorded),
    Ok(Outcome::TooOld),
    Ok(Outcome::Erased),
    Err(Refusal::UserFull),
    Err(Refusal::FromTheFuture),
    Err(Refusal::UnknownNamespace),
];

impl Op {
    pub(super) fn apply(&self, draft: &mut Draft<'_>) -> Result<Reply, Refusal> {
        let Some(id) = self.id() else { return self.carry_out(draft) };
        if let Some(recalled) = draft.history().receipts.recall(id, draft.now())? {
            let reply = self.reply_again(&recalled).ok_or(Refusal::ReusedRequestId)?;
            // The first try may not have become durable.
            draft.change(Vec::new());
            return Ok(Reply::Recalled(reply.into()));
        }
        let reply = self.carry_out(draft)?;
        if let Some(answer) = self.to_remember(&reply) {
            draft.change(vec![Change::Receipt(Receipt::new(id, answer, draft.now()))]);
        }
        Ok(reply)
    }

    fn id(&self) -> Option<RequestId> {
        match self {
            Self::Marks { id, .. }
            | Self::Take { id, .. }
            | Self::Unmark { id, .. }
            | Self::Clear { id, .. } => *id,
            Self::Merge(_) | Self::Forget | Self::Sweep { .. } => None,
        }
    }

    fn carry_out(&self, draft: &mut Draft<'_>) -> Result<Reply, Refusal> {
        match self {
            Self::Marks { entries, .. } => return Ok(Reply::Marks(draft.mark_all(entries))),
            Self::Take { rules, query, .. } => {
                let page = draft.history().select(rules, query, draft.now());
                trimming_if_full(draft, |draft| draft.hold(rules, &page))?;
                return Ok(Reply::Page(page));
            }
            Self::Merge(merge) => return draft.merge(merge).map(Reply::Merged),
            Self::Unmark { namespaces, posts, at, .. } => {
                trimming_if_full(draft, |draft| draft.unmark(namespaces, posts, *at))?
            }
            Self::Clear { namespace, is_configured, .. } => {
                if !is_configured && !draft.history().has_namespace(namespace) {
                    return Err(Refusal::UnknownNamespace);
                }
                draft.clear(namespace);
            }
            Self::Forget => draft.erase(),
            Self::Sweep { must_rewrite } => {
                if *must_rewrite || draft.history().due(draft.context.quiet) <= draft.now() {
                    draft.rewrite();
                }
            }
        }
        Ok(Reply::Done)
    }

    /// The numbers from which `reply` can be made again. `None` if a retry may as well be new.
    fn to_remember(&self, reply: &Reply) -> Option<Answer> {
        let numbers = match (self, reply) {
            (Self::Marks { entries, .. }, Reply::Marks(results)) => {
                let is_recorded = |result: &Result<_, _>| *result == Ok(Outcome::Recorded);
                entries
                    .iter()
                    .zip(results)
                    .find(|(entry, result)| is_recorded(result) && !entry.posts.is_empty())?;
                let telling =
                    results.iter().rposition(|result| !is_recorded(result)).map_or(0, |last| last + 1);
                let code =
                    |result| MARK_RESULTS.iter().position(|known| known == result).map(|code| code as u16);
                results[..telling].iter().filter_map(code).collect()
            }
            (_, Reply::Page(Page { unseen, refills, .. })) => {
                let indexes = unseen.iter().chain(refills).map(|&index| index as u16);
                [unseen.len() as u16].into_iter().chain(indexes).collect()
            }
            _ => Vec::new(),
        };
        Some(Answer::new(&numbers))
    }

    /// `None` if the answer does not fit this op, and so belongs to other content with the same digest.
    fn reply_again(&self, recalled: &Recalled<'_>) -> Option<Reply> {
        Some(match (self, recalled) {
            (Self::Marks { entries, .. }, Recalled::Erased) => {
                Reply::Marks(vec![Ok(Outcome::Erased); entries.len()])
            }
            (Self::Marks { entries, .. }, Recalled::Answered(codes)) => {
                let result = |entry| MARK_RESULTS.get(usize::from(*codes.get(entry).unwrap_or(&0))).copied();
                Reply::Marks((0..entries.len()).map(result).collect::<Option<_>>()?)
            }
            (Self::Take { .. }, Recalled::Erased) => Reply::Page(Page::default()),
            (Self::Take { query, .. }, Recalled::Answered(numbers)) => {
                let (&count, indexes) = numbers.split_first()?;
                let (unseen, refills) = indexes.split_at_checked(count.into())?;
                let index =
                    |&index: &u16| (usize::from(index) < query.candidates.len()).then_some(u32::from(index));
                let [unseen, refills] =
                    [unseen, refills].map(|part| part.iter().map(index).collect::<Option<_>>());
                Reply::Page(Page::of(unseen?, refills?))
            }
            _ => Reply::Done,
        })
    }
}

/// No user is called full before what has expired or become needless is gone.
fn trimming_if_full(
    draft: &mut Draft<'_>,
    edit: impl Fn(&mut Draft<'_>) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    match edit(draft) {
        Err(Refusal::UserFull) => {
            draft.trim();
            edit(draft)
        }
        result => result,
    }
}
