//! The shared store: a Valkey or Redis node or cluster, with one key for each record.

mod address;
mod audit;
mod link;
mod scan;
mod scripts;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use redis::{Cmd, RedisResult};
use tokio::sync::{OnceCell, Semaphore};

pub use address::{KeyPrefix, StoreUrl};
pub use scan::ScanPosition;

use super::{Change, Cursor, Key, Loaded, ScanPage, Store, StoreError, Version};
use link::{Link, is_no_script, is_wrong_type};
use scripts::Script;

/// A key outlives its record by this much, for replicas whose clocks are behind.
const EXPIRY_MARGIN: Duration = Duration::from_secs(60);

/// WAIT blocks its connection, so writes that wait have their own connections.
const LANES: usize = 16;

/// Bounds what piles up behind a WAIT that is running into its timeout.
const WRITES_A_LANE: usize = 4;

/// The low bits of a version count a writer's commits. The rest name the writer.
const COUNTER_BITS: u32 = 40;

#[derive(Clone)]
pub struct ValkeyOptions {
    pub url: StoreUrl,
    pub prefix: KeyPrefix,
    pub wait_replicas: u32,
    /// How long one operation may take, with its retries.
    pub timeout: Duration,
}

pub struct ValkeyStore {
    options: ValkeyOptions,
    link: Link,
    lanes: [(Semaphore, OnceCell<Link>); LANES],
    writer: u64,
    commits: AtomicU64,
}

fn hex(version: u64) -> String {
    format!("{version:016x}")
}

/// Runs `script` on `key`. A node that lacks it gets the source with the same
/// key, which reaches it even while the slot is moving.
async fn run<T, F: Future<Output = RedisResult<T>>>(
    script: &Script,
    key: &str,
    arguments: &[&[u8]],
    send: impl Fn(Cmd) -> F,
) -> RedisResult<T> {
    let command = |name, script: &str| {
        let mut command = redis::cmd(name);
        command.arg(script).arg(1).arg(key).arg(arguments);
        command
    };
    match send(command("EVALSHA", &script.sha)).await {
        Err(error) if is_no_script(&error) => send(command("EVAL", script.source)).await,
        result => result,
    }
}

impl ValkeyStore {
    /// Connects, and logs a warning for each setting that would break a promise.
    pub async fn connect(options: ValkeyOptions) -> Result<Self, StoreError> {
        let failed = |error| StoreError::Failed(format!("cannot use the store at {}: {error}", options.url));
        let link = Link::connect(&options.url, options.timeout).await.map_err(failed)?;
        let info: redis::InfoDict =
            link.ask(&None, redis::cmd("INFO").arg("cluster")).await.map_err(failed)?;
        if !options.url.is_cluster && info.get("cluster_enabled") == Some(1) {
            return Err(StoreError::Failed(format!(
                "the store at {} is a cluster: use redis+cluster:// or rediss+cluster://",
                options.url
            )));
        }
        match audit::audit(&link, options.wait_replicas).await {
            Ok(warnings) => warnings.iter().for_each(|warning| tracing::warn!("{warning}")),
            Err(error) => tracing::warn!("could not check the store's settings: {error}"),
        }
        Ok(Self {
            options,
            link,
            lanes: std::array::from_fn(|_| (Semaphore::new(WRITES_A_LANE), OnceCell::new())),
            writer: fastrand::u64(1..1 << (64 - COUNTER_BITS)) << COUNTER_BITS,
            commits: AtomicU64::new(fastrand::u64(..)),
        })
    }

    fn next_version(&self) -> u64 {
        self.writer | (self.commits.fetch_add(1, Ordering::Relaxed) % (1 << COUNTER_BITS))
    }

    /// Runs `operation` within the timeout, and once more if it met a connection
    /// that had dropped. Every operation here can be repeated.
    async fn attempt<T, F: Future<Output = RedisResult<T>>>(
        &self,
        operation: impl Fn() -> F,
    ) -> Result<T, StoreError> {
        let twice = async {
            match operation().await {
                Err(error) if error.is_unrecoverable_error() => operation().await,
                result => result,
            }
        };
        let cause = match tokio::time::timeout(self.options.timeout, twice).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) if is_wrong_type(&error) => return Err(StoreError::Foreign),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer in {:?}", self.options.timeout),
        };
        Err(StoreError::Unavailable(format!("the store at {} failed: {cause}", self.options.url)))
    }

    async fn run<T: redis::FromRedisValue>(
        &self,
        script: &Script,
        key: &str,
        arguments: &[&[u8]],
    ) -> Result<T, StoreError> {
        self.attempt(|| run(script, key, arguments, |command| async move { self.link.query(&command).await }))
            .await
    }

    /// Runs the commit script with a WAIT behind it. WAIT covers only the writes
    /// of its own connection, so the two travel in one pipeline.
    async fn commit_and_wait(&self, name: &str, arguments: &[&[u8]]) -> Result<bool, StoreError> {
        let ValkeyOptions { url, wait_replicas, timeout, .. } = &self.options;
        // By slot range, so that a shard that is down holds up few lanes but its own.
        let slot = crc16::State::<crc16::XMODEM>::calculate(name.as_bytes()) % 16_384;
        let (room, link) = &self.lanes[usize::from(slot) * LANES / 16_384];
        let send = |command| async move {
            let _room = room.acquire().await;
            let link = link.get_or_try_init(|| Link::connect(url, *timeout)).await?;
            let mut pipeline = redis::pipe();
            // A third, since a node that lacks the script waits twice. Zero would wait for ever.
            let patience = (timeout.as_millis() as u64 / 3).max(1);
            pipeline.add_command(command).cmd("WAIT").arg(wait_replicas).arg(patience);
            link.pipeline::<(bool, u32)>(&pipeline).await
        };
        let (applied, replicas) = self.attempt(|| run(&scripts::COMMIT, name, arguments, send)).await?;
        if applied && replicas < *wait_replicas {
            return Err(StoreError::Unavailable(format!(
                "the write reached {replicas} replicas of the store, and --wait-replicas is {wait_replicas}"
            )));
        }
        Ok(applied)
    }
}

#[async_trait::async_trait]
impl Store for ValkeyStore {
    fn is_shared(&self) -> bool {
        true
    }

    async fn load(&self, key: Key, cached: Option<Version>) -> Result<Loaded, StoreError> {
        let (hot, cold) = cached.map(|version| (hex(version.hot), hex(version.cold))).unwrap_or_default();
        let name = self.options.prefix.record(key);
        let reply: Vec<Vec<u8>> = self.run(&scripts::LOAD, &name, &[hot.as_bytes(), cold.as_bytes()]).await?;

        let mut reply = reply.into_iter();
        let (Some(hot), Some(cold)) = (reply.next(), reply.next()) else {
            return Ok(Loaded::Absent);
        };
        // Only what we would write back compares equal in the commit script.
        let parse = |digits: &[u8]| {
            let version = u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?;
            (hex(version).as_bytes() == digits).then_some(version)
        };
        let (hot, cold) = parse(&hot).zip(parse(&cold)).ok_or(StoreError::Foreign)?;
        let version = Version { hot, cold };
        Ok(match (reply.next(), reply.next()) {
            (None, _) => Loaded::Unchanged,
            (Some(hot), None) => Loaded::Hot { version, hot },
            (Some(hot), Some(cold)) => Loaded::Whole { version, hot, cold },
        })
    }

    async fn commit(
        &self,
        key: Key,
        expected: Option<Version>,
        change: Change,
    ) -> Result<Option<Version>, StoreError> {
        let next = self.next_version();
        let (version, hot, cold, needed_for) = match &change {
            Change::Put { hot, cold, needed_for } => {
                let cold_version = if cold.is_some() { next } else { expected.unwrap_or_default().cold };
                (Version { hot: next, cold: cold_version }, &hot[..], cold.as_deref(), *needed_for)
            }
            Change::Delete => (Version::default(), &[][..], None, None),
        };
        let expected = expected.map(|version| hex(version.hot)).unwrap_or_default();
        // Relative, so that the store's own clock does not matter.
        let ttl = needed_for.map(|time| (time + EXPIRY_MARGIN).as_millis().to_string()).unwrap_or_default();
        let next = hex(next);
        let mut arguments = vec![expected.as_bytes(), next.as_bytes(), ttl.as_bytes(), hot];
        arguments.extend(cold);

        let name = self.options.prefix.record(key);
        let applied = match self.options.wait_replicas {
            0 => self.run(&scripts::COMMIT, &name, &arguments).await?,
            _ => self.commit_and_wait(&name, &arguments).await?,
        };
        Ok(applied.then_some(version))
    }

    async fn scan(&self, from: Cursor) -> Result<ScanPage, StoreError> {
        self.attempt(|| scan::scan(&self.link, &self.options.prefix, from.clone())).await
    }

    async fn claim_sweep(&self, hold: Duration) -> Result<bool, StoreError> {
        let (claimant, hold) = (hex(self.writer), hold.as_millis().to_string());
        let lease = self.options.prefix.sweep_lease();
        self.run(&scripts::CLAIM, &lease, &[claimant.as_bytes(), hold.as_bytes()]).await
    }

    fn file_bytes(&self) -> Option<u64> {
        None
    }

    async fn close(&self) -> Result<(), StoreError> {
        Ok(())
    }
}
