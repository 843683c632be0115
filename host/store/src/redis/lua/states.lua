-- A write takes an odd version and an absent state is given an even one. Both follow Redis's clock, so
-- none comes back after Redis loses its data.

local states = index('state')
-- Holds the last version, the greatest deleted one, the bytes in all, and each state's bytes by its key.
local tally = root .. 'state-tally'

local function tallied(field)
  return whole(call('HGET', tally, field) or '0')
end

local function absent_version()
  local last = tallied('version')
  return math.max(last + last % 2, 2 * real_us)
end

local function load_state(key)
  if call('EXISTS', key) == 0 then
    return nil
  end
  local fields = call('HMGET', key, 'version', 'ends')
  return { version = whole(fields[1]), live = whole(fields[2]) > now }
end

local function drop_state(key)
  local version = redis.pcall('HGET', key, 'version')
  local deleted = math.max(tallied('deleted'), tonumber(version) or 0)
  local bytes = math.max(tallied('bytes') - tallied(key), 0)
  remove(states, key)
  call('HSET', tally, 'deleted', digits(deleted), 'bytes', digits(bytes))
  call('HDEL', tally, key)
  keep(now, tally)
end
