-- Reads a state.

local key = argument()
local state = load_state(key)
if state and state.live then
  return reply({ call('HGET', key, 'value') or damaged(), state.version })
end
return reply({ false, absent_version() })
