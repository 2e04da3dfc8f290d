-- Key: the record. Returns the first 15 bytes of its base, about its length, and if it has an
-- entry the first 15 bytes of that. What is left over from an earlier base counts as an empty entry.
local key = KEYS[1]
local at = redis.call('HMGET', key, 'n', 'w')
local count, writers = tonumber(at[1]) or 0, at[2] or ''

local start, length, has_leftovers
if writers:sub(1, 1) == '~' then
  start, length = writers:sub(18, 32), tonumber(writers:sub(2, 16)) or 0
else
  local base = redis.call('HGET', key, 'hot') or ''
  start, length = base:sub(1, 15), #base
  local usual = 3 + (at[1] and 1 or 0) + (at[2] and 1 or 0)
  if count == 0 and redis.call('HLEN', key) > usual then
    local filled = 0
    for _, value in ipairs(redis.call('HVALS', key)) do filled = filled + math.min(#value, 1) end
    has_leftovers = filled > usual
  end
end

if count == 0 then return {start, length, has_leftovers and '' or false} end
local entry = (redis.call('HGET', key, 'e1') or ''):sub(17)
return {start, length + count * #entry, entry:sub(1, 15)}
