//! Doing one thing for each of many users.

use futures_util::stream::{FuturesUnordered, StreamExt};

use super::{Engine, Error, keys};
use crate::store::Key;

/// Of all batches together. Enough to share a sync, and few enough to bound the
/// memory that their short records take. Long records wait for room as well.
pub const USERS_AT_ONCE: usize = 512;

/// One user's entries, with their places in the batch.
pub struct Group<E> {
    key: Key,
    indexes: Vec<usize>,
    entries: Vec<E>,
}

impl<E> Group<E> {
    pub fn map<T>(self, change: impl Fn(E) -> T) -> Group<T> {
        Group {
            key: self.key,
            indexes: self.indexes,
            entries: self.entries.into_iter().map(change).collect(),
        }
    }
}

/// In the order of their keys, so that the store's neighbours are read together.
pub fn by_user<E>(entries: Vec<E>, user_of: impl Fn(&E) -> &str) -> Vec<Group<E>> {
    let mut keys = Vec::with_capacity(entries.len());
    for alike in entries.chunk_by(|a, b| user_of(a) == user_of(b)) {
        keys.extend(std::iter::repeat_n(keys::user(user_of(&alike[0])), alike.len()));
    }
    let mut order: Vec<_> = keys.into_iter().zip(0..).collect();
    order.sort_unstable();
    let mut entries: Vec<_> = entries.into_iter().map(Some).collect();
    let group = |own: &[(Key, usize)]| Group {
        key: own[0].0,
        indexes: own.iter().map(|&(_, index)| index).collect(),
        entries: own.iter().filter_map(|&(_, index)| entries[index].take()).collect(),
    };
    order.chunk_by(|a, b| a.0 == b.0).map(group).collect()
}

/// The results of a whole batch, back in the order of its entries.
pub fn in_order<T>(mut results: Vec<(usize, T)>) -> Vec<T> {
    results.sort_by_cached_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

impl Engine {
    /// Gives `call` each user's entries, in order. It answers with a result for each of them, or with
    /// one error for all. The results come back with their places in the batch.
    pub(super) async fn for_each_user<E, T, F: Future<Output = Result<Vec<Result<T, Error>>, Error>>>(
        &self,
        mut groups: Vec<Group<E>>,
        call: impl Fn(Key, Vec<E>) -> F,
    ) -> Vec<(usize, Result<T, Error>)> {
        let mut results = Vec::with_capacity(groups.len());
        let mut place = |(indexes, own): (Vec<usize>, Result<Vec<_>, Error>)| match own {
            Ok(own) => results.extend(indexes.into_iter().zip(own)),
            Err(error) => results.extend(indexes.into_iter().map(|index| (index, Err(error.clone())))),
        };
        // A consumer's batch is often one user's page, and a queue costs more than its call.
        if let [Group { key, indexes, entries }] = &mut groups[..] {
            place((std::mem::take(indexes), call(*key, std::mem::take(entries)).await));
            return results;
        }
        let mut running = FuturesUnordered::new();
        for Group { key, indexes, entries } in groups {
            if running.len() == USERS_AT_ONCE {
                running.next().await.map(&mut place);
            }
            let call = &call;
            running.push(async move {
                let _permit = self.0.batched_users.acquire().await;
                (indexes, call(key, entries).await)
            });
        }
        while running.next().await.map(&mut place).is_some() {}
        results
    }
}
