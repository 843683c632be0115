-- Drops a batch of counters and states, and says whether there may be more.

local BATCH = 500
local start = argument()
local some_counters, some_states = named(counters, scope .. 'c:' .. start, BATCH), named(states, scope .. 's:' .. start, BATCH)
for _, key in ipairs(some_counters) do
  drop_counter(key)
end
for _, key in ipairs(some_states) do
  drop_state(key)
end
return reply((#some_counters == BATCH or #some_states == BATCH) and 1 or 0)
