//! The calls that take marks away: unmarking, clearing a namespace, and erasing a user.

use super::digest::Digest;
use super::{Engine, Error, keys};
use crate::bloom::PostHash;
use crate::history::{Op, Refusal, RequestId, Rpc, Time};

/// Posts whose marks one user takes back.
#[derive(Clone, Debug)]
pub struct Unmark<'a> {
    pub user: &'a str,
    pub namespaces: &'a [&'a str],
    pub posts: Vec<PostHash>,
    /// `None` is every mark so far.
    pub unmarked_at: Option<Time>,
}

impl Engine {
    /// An empty `request_id` is none.
    pub async fn unmark(&self, unmark: Unmark<'_>, request_id: &str) -> Result<(), Error> {
        let Unmark { user, namespaces, posts, unmarked_at } = unmark;
        let namespaces: Vec<_> = self.namespaces().select(namespaces)?.into_iter().cloned().collect();
        let digest = |digest: &mut Digest| {
            digest.time(unmarked_at);
            digest.posts(&posts);
            namespaces.iter().for_each(|namespace| digest.name(&namespace.name));
        };
        let id = RequestId::new(Rpc::UnmarkSeen, request_id, || Digest::of(digest));
        match self.write(keys::user(user), Op::Unmark { namespaces, posts, at: unmarked_at, id }).await? {
            Err(Refusal::FromTheFuture) => Err(Error::from_the_future("unmarked_at")),
            reply => Ok(reply.map(drop)?),
        }
    }

    /// An empty `request_id` is none.
    pub async fn clear(&self, user: &str, namespace: &str, request_id: &str) -> Result<(), Error> {
        if namespace.is_empty() {
            return Err(Error::invalid("namespace", "is required"));
        }
        let namespaces = self.namespaces();
        let clear = Op::Clear {
            namespace: namespace.to_owned(),
            is_configured: namespaces.find(namespace).is_some(),
            id: RequestId::new(Rpc::ClearNamespace, request_id, || {
                Digest::of(|digest| digest.name(namespace))
            }),
        };
        match self.write(keys::user(user), clear).await? {
            Err(Refusal::UnknownNamespace) => Err(namespaces.unknown(namespace)),
            reply => Ok(reply.map(drop)?),
        }
    }

    /// Erases a user, even one whose record cannot be read.
    pub async fn forget(&self, user: &str) -> Result<(), Error> {
        let key = keys::user(user);
        match self.write(key, Op::Forget).await {
            Err(Error::Record(_)) => self.erase_unreadable(key).await,
            reply => Ok(reply?.map(drop)?),
        }
    }
}
