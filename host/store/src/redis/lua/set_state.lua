-- Changes a state by compare-and-swap. The reply is nil if there is no room.

local key, expected, ends = argument(), tonumber(argument()), now + tonumber(argument())
local most_states, most_bytes, bytes = tonumber(argument()), tonumber(argument()), tonumber(argument())
local value = argument()

expect_sets(states.names)
sweep(states, 8, drop_state)
local state, absent = load_state(key), absent_version()
local unchanged
if state and state.live then
  unchanged = expected == state.version
else
  -- Since an older reading, a state could have come and expired without a trace.
  local written = math.max(state and state.version or tallied('deleted'), 2 * (real_us - 1000 * GRACE_MS))
  unchanged = expected % 2 == 0 and written < expected and expected <= absent
end
if not unchanged then
  return reply(0)
end
if not value then
  drop_state(key)
  return reply(1)
end

local total = tallied('bytes') + bytes - tallied(key)
if total > most_bytes or (not state and call('ZCARD', states.ends) >= most_states) then
  return reply(false)
end
local version = digits(absent + 1)
call('HSET', key, 'version', version, 'ends', digits(ends), 'value', value)
call('HSET', tally, 'version', version, 'bytes', digits(total), key, bytes)
-- Its life may have been shortened.
call('PERSIST', key)
enter(states, key, ends)
keep(ends, tally)
return reply(1)
