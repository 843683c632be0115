-- Lists the prefixes in use, skipping the rest of each at its first live key.

local STEPS = 50000
local most, seen, prefixes = tonumber(argument()), {}, {}
for _, list in ipairs({ states, counters }) do
  local from = '-'
  for _ = 1, STEPS do
    local key = call('ZRANGEBYLEX', list.names, from, '+', 'LIMIT', 0, 1)[1]
    if not key or #prefixes == most then
      break
    end
    from = '(' .. key
    if is_live(list, key) then
      local its_scope, prefix = scope_of(key)
      from = '(' .. its_scope .. '\255'
      if not seen[prefix] then
        seen[prefix], prefixes[#prefixes + 1] = true, prefix
      end
    end
  end
end
return reply(prefixes)
