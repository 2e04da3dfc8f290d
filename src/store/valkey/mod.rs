//! The shared store: a Valkey, Redis or Kvrocks node or cluster, with one key for each record.

mod address;
mod audit;
mod database;
mod dialer;
mod fitness;
mod link;
mod list;
mod nodes;
mod scan;
mod scripts;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use redis::{RedisError, RedisResult, ToRedisArgs, Value};
use tokio::time::Instant;

pub use address::{KeyPrefix, StoreUrl};
pub use dialer::StoreTls;
pub use list::ListPosition;

use super::{
    CONFLICT_ROOM, Commit, Committed, Cursor, Expected, Key, KeyPage, Loaded, Part, ScanPage, Shards,
};
use super::{Store, StoreError, Version};
use dialer::Dialer;
use fitness::{Identity, lack_of_wait};
use link::has_code;
use nodes::{Nodes, slot_of};
use scripts::{Script, hex};

/// A key outlives its record by this much, for replicas whose clocks are behind.
const EXPIRY_MARGIN: Duration = Duration::from_secs(60);

/// The low bits of a version count a writer's commits. The rest name the writer.
const COUNTER_BITS: u32 = 40;

/// Enough numbered keys to find one in any slot.
const PROBE_KEYS: u32 = 1 << 18;

#[derive(Clone)]
pub struct ValkeyOptions {
    pub url: StoreUrl,
    pub tls: StoreTls,
    /// It is read for each new connection, and takes the place of the URL's password.
    pub password_file: Option<PathBuf>,
    pub prefix: KeyPrefix,
    pub wait_replicas: u32,
    /// How long one operation may take, with its retries.
    pub timeout: Duration,
}

pub struct ValkeyStore {
    options: ValkeyOptions,
    nodes: Nodes,
    writer: u64,
    commits: AtomicU64,
}

/// Whether waiting can cure it, as it cannot a wrong URL, password or certificate.
fn may_pass(error: &RedisError) -> bool {
    ["LOADING", "CLUSTERDOWN", "READONLY", "MASTERDOWN", "BUSY"].iter().any(|code| has_code(error, code))
        || error.is_io_error() && !error.to_string().to_lowercase().contains("certificate")
}

fn failure(place: impl Display, error: &RedisError) -> StoreError {
    let store = format!("the store at {place}");
    if has_code(error, "WRONGTYPE") {
        StoreError::Foreign
    } else if has_code(error, "OOM") {
        StoreError::Full(format!("{store} has reached its maxmemory: raise that, or add shards"))
    } else if has_code(error, "READONLY") {
        StoreError::Unavailable(format!("{store} is a read-only replica, and --store needs the primary"))
    } else {
        StoreError::Unavailable(format!("{store} failed: {error}"))
    }
}

impl ValkeyStore {
    async fn open(options: ValkeyOptions) -> Result<Self, StoreError> {
        let ValkeyOptions { url, tls, password_file, .. } = options.clone();
        if tls != StoreTls::default() && !url.is_tls() {
            return Err(StoreError::Failed(
                "the --store-tls flags need a rediss:// or rediss+cluster:// URL".into(),
            ));
        }
        let mut store = Self {
            nodes: Nodes::new(Dialer { url, tls, password_file }),
            options,
            writer: fastrand::u64(1..1 << (64 - COUNTER_BITS)) << COUNTER_BITS,
            commits: AtomicU64::new(fastrand::u64(..)),
        };
        let ValkeyOptions { url, wait_replicas, .. } = &store.options;
        let failed = |error: RedisError| match may_pass(&error) {
            true => store.failed(&error),
            false if error.to_string().contains("not valid for name") => StoreError::Failed(format!(
                "cannot use the store at {url}: {error}. --store-tls-name gives the name to expect"
            )),
            false => StoreError::Failed(format!("cannot use the store at {url}: {error}")),
        };
        let refreshed = store.nodes.refresh(store.deadline()).await;
        let nodes = match refreshed {
            Ok(()) => store.nodes.primaries().into_values().collect(),
            Err(_) => Vec::from_iter(url.seeds().map(|address| store.nodes.at(address))),
        };
        let identities = join_all(nodes.iter().map(|node| Identity::of(node, store.deadline()))).await;
        if let Some(cause) = identities.iter().find_map(Identity::unfitness) {
            return Err(StoreError::Failed(format!("the store at {url} {cause}")));
        }
        refreshed.map_err(failed)?;
        let answers = store.ask_primaries().await;
        for (address, _) in answers.iter().filter(|_| !url.is_cluster) {
            let node = store.nodes.at(address.clone());
            if node.ask::<Vec<Value>>(redis::cmd("CLUSTER").arg("SLOTS"), store.deadline()).await.is_ok() {
                return Err(StoreError::Failed(format!(
                    "the store at {url} is a cluster: use redis+cluster:// or rediss+cluster://"
                )));
            }
        }
        answers.into_values().reduce(Result::or).transpose().map_err(failed)?;
        if identities.iter().any(Identity::is_standby) && !url.is_cluster {
            return Err(StoreError::Unavailable(format!(
                "the store at {url} is a standby that takes writes, and would lose them: --store needs the primary"
            )));
        }
        let checks =
            nodes.iter().filter(|_| *wait_replicas > 0).map(|node| lack_of_wait(node, store.deadline()));
        if let Some(cause) = join_all(checks).await.into_iter().flatten().next() {
            return Err(StoreError::Failed(format!("the store at {url} {cause}")));
        }
        let audit = audit::audit(&store.nodes, *wait_replicas, store.deadline()).await;
        for warning in audit.warnings {
            tracing::warn!("{warning}");
        }
        if audit.is_kvrocks && url.database() != 0 {
            tracing::warn!(
                "--store names database {}, but by default Kvrocks has just one, whatever the number. \
                 Only --key-prefix keeps deployments apart there",
                url.database()
            );
        }
        store.nodes.is_kvrocks = audit.is_kvrocks;
        Ok(store)
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.options.timeout
    }

    fn next_version(&self) -> u64 {
        self.writer | (self.commits.fetch_add(1, Ordering::Relaxed) % (1 << COUNTER_BITS))
    }

    fn failed(&self, error: &RedisError) -> StoreError {
        failure(&self.options.url, error)
    }

    /// Names the shard that has `key`.
    fn failed_for(&self, key: &str, error: &RedisError) -> StoreError {
        self.nodes
            .primary_of(slot_of(key))
            .map_or_else(|| self.failed(error), |node| failure(&node.address, error))
    }

    /// Runs a script, and once more if it met a connection that had dropped. Every script can
    /// be repeated. With `standbys`, a WAIT follows on the same connection, since it covers no other.
    async fn run<T: redis::FromRedisValue>(
        &self,
        script: &Script,
        key: &str,
        arguments: &(impl ToRedisArgs + Sync),
        standbys: u32,
    ) -> RedisResult<T> {
        let (slot, deadline) = (slot_of(key), self.deadline());
        let send = |command| {
            let mut commands = redis::Pipeline::with_capacity(1);
            commands.add_command(command);
            if standbys > 0 {
                // A third, since a node that lacks the script waits twice. Zero would wait for ever.
                commands.cmd("WAIT").arg(standbys).arg((self.options.timeout.as_millis() as u64 / 3).max(1));
            }
            self.nodes.send(slot, commands, standbys > 0, deadline)
        };
        match script.run(key, arguments, send).await {
            Err(error) if error.is_unrecoverable_error() => script.run(key, arguments, send).await,
            result => result,
        }
    }

    /// Loads a key from each primary. A standby refuses that.
    async fn ask_primaries(&self) -> BTreeMap<address::Address, RedisResult<()>> {
        let (count, mut keys) = (self.nodes.primaries().len(), BTreeMap::new());
        for key in (0..PROBE_KEYS).map(|number| self.options.prefix.probe(number)) {
            if keys.len() >= count {
                break;
            } else if let Some(node) = self.nodes.primary_of(slot_of(&key)) {
                keys.insert(node.address.clone(), key);
            }
        }
        let arguments = &(scripts::arguments(None), 0);
        let ask = |(address, key): (_, String)| async move {
            (address, self.run::<Value>(&scripts::LOAD, &key, arguments, 0).await.map(drop))
        };
        join_all(keys.into_iter().map(ask)).await.into_iter().collect()
    }
}

#[async_trait::async_trait]
impl Store for ValkeyStore {
    fn is_exclusive(&self) -> bool {
        false
    }

    async fn load(&self, key: Key, known: Option<Version>, room: usize) -> Result<Loaded, StoreError> {
        let name = self.options.prefix.record(key);
        let reply = self.run(&scripts::LOAD, &name, &(scripts::arguments(known), room), 0).await;
        scripts::loaded(reply.map(|(reply,)| reply).map_err(|error| self.failed_for(&name, &error))?)
    }

    async fn commit(
        &self,
        key: Key,
        expected: Option<Expected>,
        commit: Commit,
    ) -> Result<Committed, StoreError> {
        let (Expected { version: old, waited }, latest) = (expected.unwrap_or_default(), self.next_version());
        let (kind, bytes, needed_for, version) = match &commit {
            Commit::Append { entry, needed_for } => {
                ("append", &entry[..], Some(*needed_for), Version { latest, end: old.end + 1, ..old })
            }
            Commit::Replace { base, needed_for } => {
                ("replace", &base[..], *needed_for, Version { base: latest, latest, end: 0 })
            }
            Commit::Remove => ("remove", &[][..], None, Version::default()),
        };
        // Relative, so that the store's own clock does not matter.
        let ttl = needed_for.map(|time| (time + EXPIRY_MARGIN).as_millis().to_string()).unwrap_or_default();
        let (known, waited) =
            (scripts::arguments(expected.map(|_| old)), waited.as_micros().div_ceil(1_000) as u64);
        let arguments = (known, CONFLICT_ROOM, hex(latest), waited, ttl, kind, bytes, self.nodes.is_kvrocks);

        let (name, wanted) = (self.options.prefix.record(key), self.options.wait_replicas);
        let replied = match wanted {
            0 => self.run(&scripts::COMMIT, &name, &arguments, 0).await.map(|(reply,)| (reply, 0)),
            _ => self.run(&scripts::COMMIT, &name, &arguments, wanted).await,
        };
        let (reply, reached): (_, u32) = replied.map_err(|error| self.failed_for(&name, &error))?;
        match scripts::committed(reply, version)? {
            Committed::At(_) if reached < wanted => Err(StoreError::Unavailable(format!(
                "the write reached {reached} replicas of the store, and --wait-replicas is {wanted}"
            ))),
            committed => Ok(committed),
        }
    }

    fn shards(&self) -> Vec<String> {
        self.nodes.primaries().keys().map(ToString::to_string).collect()
    }

    async fn scan(&self, shard: &str, cursor: &str) -> Result<ScanPage, StoreError> {
        self.scan_shard(shard, cursor).await.map_err(|error| failure(shard, &error))
    }

    async fn list(&self, part: Part, from: Cursor) -> Result<KeyPage, StoreError> {
        self.list_page(part, from).await.map_err(|error| self.failed(&error))
    }

    async fn probe(&self) -> Shards {
        if self.nodes.is_stale() {
            // If no node answers, the slots stay as they were, and the primaries say why.
            _ = self.nodes.refresh(self.deadline()).await;
        }
        let answers = self.ask_primaries().await.into_iter();
        answers
            .map(|(address, answer)| (address.to_string(), answer.map_err(|error| failure(address, &error))))
            .collect()
    }

    async fn sweep_progress(&self, shard: &str) -> Result<Vec<u8>, StoreError> {
        let read = async { self.run(&scripts::GET, &self.sweep_key(shard)?, &None::<u8>, 0).await };
        let (value,): (Option<Vec<u8>>,) = read.await.map_err(|error| failure(shard, &error))?;
        Ok(value.unwrap_or_default().into_iter().skip(hex(self.writer).len()).collect())
    }

    async fn claim_sweep(&self, shard: &str, progress: Vec<u8>, lease: Duration) -> Result<bool, StoreError> {
        let arguments = (hex(self.writer), lease.as_millis() as u64, progress);
        let claim = async { self.run(&scripts::CLAIM, &self.sweep_key(shard)?, &arguments, 0).await };
        claim.await.map(|(is_ours,)| is_ours).map_err(|error| failure(shard, &error))
    }
}
