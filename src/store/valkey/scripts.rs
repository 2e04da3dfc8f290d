//! The Lua scripts, and their replies. Each touches one key, and so one slot.
//! `docs/format.md` gives the fields of a record's hash.

use std::sync::LazyLock;

use redis::{Cmd, RedisResult, Value};

use super::link::has_code;
use crate::store::{Committed, Loaded, StoreError, Version};

pub struct Script {
    source: &'static str,
    sha: String,
}

fn script(source: &'static str) -> Script {
    Script { source, sha: redis::Script::new(source).get_hash().to_owned() }
}

pub static LOAD: LazyLock<Script> =
    LazyLock::new(|| script(concat!(include_str!("lua/load.lua"), include_str!("lua/read.lua"))));

pub static COMMIT: LazyLock<Script> =
    LazyLock::new(|| script(concat!(include_str!("lua/load.lua"), include_str!("lua/commit.lua"))));

pub static OUTLINE: LazyLock<Script> = LazyLock::new(|| script(include_str!("lua/outline.lua")));

/// Plain commands, which as scripts take the same way to their node as all others.
pub static GET: LazyLock<Script> = LazyLock::new(|| script("return redis.call('GET', KEYS[1])"));
pub static SET: LazyLock<Script> = LazyLock::new(|| script("return redis.call('SET', KEYS[1], ARGV[1])"));

/// Key: a shard's sweep. Arguments: the claimant, milliseconds to hold it, and the progress.
/// Returns 1, or 0 if another has it. The key is kept 30 days past the claim, so its time to
/// live tells whether that still holds, by the store's own clock.
pub static CLAIM: LazyLock<Script> = LazyLock::new(|| {
    script(
        r"
local key, kept = KEYS[1], 30 * 86400000
local value = redis.call('GET', key)
if value and value:sub(1, #ARGV[1]) ~= ARGV[1] and redis.call('PTTL', key) > kept then return 0 end
-- A first write that cannot grow anything lets the sweep, which frees memory, go on past maxmemory.
redis.call('PERSIST', key)
redis.call('SET', key, ARGV[1] .. ARGV[3], 'PX', string.format('%.0f', kept + ARGV[2]))
return 1",
    )
});

impl Script {
    /// A node that lacks the script gets its source with the same key, which reaches
    /// it even while the slot is moving.
    pub async fn run<T, F: Future<Output = RedisResult<T>>>(
        &self,
        key: &str,
        arguments: &(impl redis::ToRedisArgs + Sync),
        send: impl Fn(Cmd) -> F,
    ) -> RedisResult<T> {
        let command = |name, script: &str| {
            let mut command = Cmd::with_capacity(16, 512);
            command.arg(name).arg(script).arg(1).arg(key).arg(arguments);
            command
        };
        match send(command("EVALSHA", &self.sha)).await {
            Err(error) if has_code(&error, "NOSCRIPT") => send(command("EVAL", self.source)).await,
            result => result,
        }
    }
}

pub fn hex(version: u64) -> String {
    format!("{version:016x}")
}

/// A version as the scripts take it. Without one, it equals no record's.
pub fn arguments(version: Option<Version>) -> (String, String, u32) {
    version.map(|version| (hex(version.latest), hex(version.base), version.end)).unwrap_or_default()
}

/// Only what we would write back compares equal in a script.
fn parse(digits: &[u8]) -> Option<u64> {
    let version = u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?;
    (hex(version).as_bytes() == digits).then_some(version)
}

pub fn loaded(mut reply: Vec<Value>) -> Result<Loaded, StoreError> {
    use Value::{BulkString as Bytes, Int};
    let version = |v: &[u8], cv: &[u8], n: i64| {
        let version = || Some(Version { base: parse(cv)?, latest: parse(v)?, end: n.try_into().ok()? });
        version().ok_or(StoreError::Foreign)
    };
    let take = std::mem::take;
    Ok(match &mut reply[..] {
        [Int(0)] => Loaded::Absent,
        [Int(1)] => Loaded::Unchanged,
        [Int(3), Int(size)] => Loaded::TooLarge(*size as usize),
        [Int(4), Bytes(v), Bytes(cv), Int(n), Bytes(entries)] => {
            Loaded::Entries { version: version(v, cv, *n)?, entries: take(entries) }
        }
        [Int(5), Bytes(v), Bytes(cv), Int(n), Bytes(entries), Bytes(base)] => {
            Loaded::Whole { version: version(v, cv, *n)?, base: take(base), entries: take(entries) }
        }
        _ => return Err(StoreError::Foreign),
    })
}

/// `version` is what the commit leads to.
pub fn committed(reply: Vec<Value>, version: Version) -> Result<Committed, StoreError> {
    if reply == [Value::Int(6)] { Ok(Committed::At(version)) } else { loaded(reply).map(Committed::Conflict) }
}
