-- Key: the record. Arguments: the expected v (zeros if absent, empty for any), cv and n; the room
-- for a conflict's reply; the new version; the milliseconds that this write has waited; the time
-- to live in milliseconds (empty for none); 'append', 'replace' or 'remove'; the bytes; and 1 on
-- Kvrocks.
-- Returns {6} once it is applied, or else as `load` does.
--
-- One HSET is the commit, since Kvrocks can stop between two commands. The time to live is
-- extended before it, and what comes after it is harmless to lose.
local key, expected, expected_n, version = KEYS[1], ARGV[1], tonumber(ARGV[3]), ARGV[5]
local waited, ttl, kind, bytes = tonumber(ARGV[6]), tonumber(ARGV[7]), ARGV[8], ARGV[9]
local writer, is_kvrocks = version:sub(1, 6), ARGV[10] == '1'

if expected == '' and redis.call('TYPE', key).ok ~= 'hash' then redis.call('DEL', key) end
local at = redis.call('HMGET', key, 'v', 'cv', 'n', 'r')
local v, turn = at[1], at[4]

-- Marks extend the time to live by a little each, which the slack spares most of them.
local slack = is_kvrocks and math.max(10000, math.floor(math.min((ttl or 0) / 16, 3600000))) or 10000
local function extend()
  local left = redis.call('PTTL', key)
  if ttl and left >= 0 and left < ttl then
    -- Past maxmemory only a script's first write is refused, so that must be one that could grow.
    redis.call('HSETNX', key, 'v', version)
    redis.call('PEXPIRE', key, ttl + slack)
  end
end

-- Many at a time, since Kvrocks syncs after each command.
local function in_bulk(command, list)
  for from = 1, #list, 1000 do redis.call(command, key, unpack(list, from, math.min(from + 999, #list))) end
end

-- The fields that a new base leaves without a meaning. Behind an outline, those are just the
-- entries that `n` counts. Otherwise a crash, or format 1, may have left others.
local function stale_fields(writers, count)
  local fields = {}
  if writers:sub(1, 1) == '~' then
    for number = 1, count do fields[number] = 'e' .. number end
  elseif v then
    for _, field in ipairs(redis.call('HKEYS', key)) do
      if field:match('^e%d+$') or field == 'cold' then fields[#fields + 1] = field end
    end
  end
  return fields
end

-- On Kvrocks old entries are emptied. It compacts any file whose keys are over 30% deletions down
-- to its last level, so deleting them would rewrite the whole database at each flush.
local function drop(fields)
  local emptied = {}
  if not is_kvrocks then return in_bulk('HDEL', fields) end
  for _, field in ipairs(fields) do emptied[#emptied + 1], emptied[#emptied + 2] = field, '' end
  in_bulk('HSET', emptied)
end

if expected ~= (v or '0000000000000000') then
  -- A writer has one write to a key under way at a time. So if the new version is there, this is
  -- a resend of a write whose reply was lost, however often others have written since.
  local writers = redis.call('HGET', key, 'w') or ''
  local is_resend = (redis.call('HGET', key, 'e' .. (expected_n + 1)) or ''):sub(1, 16) == version
  for from = 1, #writers, 16 do is_resend = is_resend or writers:sub(from, from + 15) == version end
  if is_resend then
    -- A WAIT on this connection needs a write to wait for.
    redis.call('HSET', key, 'v', v)
    extend()
    return {6}
  end
  if expected ~= '' then
    -- A long write would lose to short ones for ever, so one that has lost before takes the turn.
    if waited > 0 and v and not turn then
      redis.pcall('HSET', key, 'r', writer .. math.min(4 * waited + 20, 500))
    end
    return load(key, at, expected, ARGV[2], expected_n, tonumber(ARGV[4]))
  end
elseif turn and turn:sub(1, 6) ~= writer and waited < (tonumber(turn:sub(7)) or 0) then
  return {1}
end

if kind == 'remove' then
  redis.call('DEL', key)
elseif kind == 'append' then
  extend()
  redis.call('HSET', key, 'v', version, 'n', expected_n + 1, 'e' .. (expected_n + 1), version .. bytes)
  if turn then redis.call('HDEL', key, 'r') end
else
  -- The latest version from each of the latest writers outlives its entry.
  local writers, met = {version}, {[writer] = true}
  local function keep(older)
    local name = older:sub(1, 6)
    if #older == 16 and name:match('^%x') and #writers < 32 and not met[name] then
      met[name], writers[#writers + 1] = true, older
    end
  end
  local count, size = tonumber(at[3]) or 0, 0
  for number = count, 1, -1 do
    local entry = redis.call('HGET', key, 'e' .. number)
    if not entry then break end
    size = size + #entry
    keep(entry:sub(1, 16))
  end
  local older = redis.call('HGET', key, 'w') or ''
  for from = 1, #older, 16 do keep(older:sub(from, from + 15)) end
  local stale = stale_fields(older, count)

  -- An outline spares the sweep the base. It has the shape of two versions, and any earlier
  -- release puts its own version before it, so it is never taken for that of another base.
  local w = table.concat(writers)
  local has_outline = #bytes > 1024 or (is_kvrocks and #bytes >= 15)
  local outlined = has_outline and string.format('~%015d!', #bytes) .. bytes:sub(1, 15) .. w or w
  local fields = {'v', version, 'cv', version, 'n', 0, 'hot', bytes, 'w', outlined}
  if is_kvrocks and #stale <= 1000 then
    -- Each write is a sync there, so the commit empties them too.
    for _, field in ipairs(stale) do fields[#fields + 1], fields[#fields + 2] = field, '' end
    stale = {}
  elseif is_kvrocks then
    -- An outline says that nothing is left over, which is not so yet.
    fields[10] = w
  elseif #bytes <= size + redis.call('HSTRLEN', key, 'hot') + redis.call('HSTRLEN', key, 'cold') then
    -- A first write that cannot grow anything lets one that frees memory through, past maxmemory.
    redis.call('HDEL', key, '')
  end
  if not at[3] and #stale == 0 and not is_kvrocks then
    -- A light user has never had an entry, and each field takes a twentieth of its memory.
    fields = {'v', version, 'cv', version, 'hot', bytes, 'w', outlined}
  end
  extend()
  redis.call('HSET', key, unpack(fields))
  drop(stale)
  if is_kvrocks and fields[10] ~= outlined then redis.call('HSET', key, 'w', outlined) end
  if turn then redis.call('HDEL', key, 'r') end
  local left = redis.call('PTTL', key)
  if not ttl then
    redis.call('PERSIST', key)
  elseif left < 0 or left > ttl + 2 * slack then
    redis.call('PEXPIRE', key, ttl + (is_kvrocks and slack or 0))
  end
end
return {6}
