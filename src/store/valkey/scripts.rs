//! The Lua scripts. Each touches one key, and so one slot.
//!
//! A record is a hash with the fields `hot`, `cold`, `v` and `cv` (the versions
//! of the two parts, as 16 hex digits), and `w` (the last version from each of
//! its latest writers). A version's first six digits name its writer.

use std::sync::LazyLock;

pub struct Script {
    pub source: &'static str,
    pub sha: String,
}

fn script(source: &'static str) -> Script {
    Script { source, sha: redis::Script::new(source).get_hash().to_owned() }
}

/// Key: the record. Arguments: the cached `v` and `cv`, or empty strings.
/// Returns nothing, or `v` and `cv` followed by the parts that are stale.
pub static LOAD: LazyLock<Script> = LazyLock::new(|| {
    script(
        r"
local key = KEYS[1]
local at = redis.call('HMGET', key, 'v', 'cv')
if not (at[1] and at[2]) then
  if redis.call('EXISTS', key) == 1 then return {'', ''} end
  return {}
end
if at[1] == ARGV[1] then return at end
at[3] = redis.call('HGET', key, 'hot') or ''
if at[2] ~= ARGV[2] then at[4] = redis.call('HGET', key, 'cold') or '' end
return at",
    )
});

/// Key: the record. Arguments: the expected `v` (zeros if absent, empty for
/// any), the new `v`, the time to live in milliseconds (empty for none), the
/// hot part (empty to delete), and the cold part if it changes.
/// Returns 1, or 0 if the record is at another version.
///
/// A writer has one write to a key under way at a time. Finding the new version
/// in `w` therefore means that this is a resend of a write whose reply was lost,
/// however often others have written since. The resend writes `w` again, so that
/// a WAIT on its connection has something to wait for.
pub static COMMIT: LazyLock<Script> = LazyLock::new(|| {
    script(
        r"
local key, expected, version, ttl, hot, cold = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local none = '0000000000000000'
if expected == '' and redis.call('TYPE', key).ok ~= 'hash' then redis.call('DEL', key) end
local old = redis.call('HMGET', key, 'v', 'cv', 'w')
local log, writers = old[3] or '', {version}
for at = 1, #log, 16 do
  local entry = log:sub(at, at + 15)
  if entry == version then
    redis.call('HSET', key, 'w', log)
    return 1
  end
  if #writers < 32 and entry:sub(1, 6) ~= version:sub(1, 6) then writers[#writers + 1] = entry end
end
if expected ~= '' and expected ~= (old[1] or none) then return 0 end
if hot == '' then
  redis.call('DEL', key)
  return 1
end
local fields = {'v', version, 'w', table.concat(writers), 'hot', hot, 'cv', old[2] or none}
if cold then fields[8], fields[9], fields[10] = version, 'cold', cold end
redis.call('HSET', key, unpack(fields))
if ttl == '' then redis.call('PERSIST', key) else redis.call('PEXPIRE', key, ttl) end
return 1",
    )
});

/// Key: the lease. Arguments: the claimant, and milliseconds to hold it.
/// Returns 1, or 0 if another has it.
pub static CLAIM: LazyLock<Script> = LazyLock::new(|| {
    script(
        r"
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1",
    )
});
