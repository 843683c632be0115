-- Drops the expired states of one family, without the usual grace.

local family = 's:' .. argument()
for _, key in ipairs(call('ZRANGEBYSCORE', states.ends, digits(now - GRACE_MS), digits(now), 'LIMIT', 0, 1000)) do
  local first = #scope_of(key) + 1
  if string.sub(key, first, first + #family - 1) == family then
    drop_state(key)
  end
end
return reply(true)
