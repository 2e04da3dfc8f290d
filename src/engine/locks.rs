//! One lock for each key in use, so that no user ever waits for another.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

use crate::store::Key;

#[derive(Default)]
struct Entry {
    lock: Arc<AsyncMutex<()>>,
    /// The holder and the waiters.
    claims: usize,
}

#[derive(Clone, Default)]
pub struct Locks(Arc<Mutex<HashMap<Key, Entry>>>);

/// The right to read and write one key.
pub struct Guard {
    held: Option<OwnedMutexGuard<()>>,
    locks: Locks,
    key: Key,
}

impl Locks {
    pub async fn lock(&self, key: Key) -> Guard {
        let lock = {
            let mut entries = self.0.lock();
            let entry = entries.entry(key).or_default();
            entry.claims += 1;
            entry.lock.clone()
        };
        // Made before the wait, so that a cancelled waiter gives up its claim too.
        let mut guard = Guard { held: None, locks: self.clone(), key };
        guard.held = Some(lock.lock_owned().await);
        guard
    }
}

impl Guard {
    pub fn key(&self) -> Key {
        self.key
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let mut entries = self.locks.0.lock();
        if let Some(entry) = entries.get_mut(&self.key) {
            entry.claims -= 1;
            if entry.claims == 0 {
                entries.remove(&self.key);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_lock_excludes_its_key_alone_and_leaves_nothing_behind() {
        let locks = Locks::default();
        let held = locks.lock(Key([1; 16])).now_or_never().unwrap();
        assert!(locks.lock(Key([1; 16])).now_or_never().is_none());
        assert!(locks.lock(Key([2; 16])).now_or_never().is_some());
        drop(held);
        assert!(locks.0.lock().is_empty());
    }
}
