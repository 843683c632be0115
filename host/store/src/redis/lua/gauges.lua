-- Lists the counters that hold something, on one page of those charged last. It also says whether that page is
-- the last.

local first, count, gauges = tonumber(argument()), tonumber(argument()), {}
local keys = call('ZREVRANGE', scope .. 'recent', first, first + count - 1)
for _, key in ipairs(keys) do
  if is_live(counters, key) then
    local c = load_counter(key)
    if c.head and c.ends > now then
      local name, length, fixed = string.match(key, '^c:(.*):(%d+):([01])$', #scope + 1)
      gauges[#gauges + 1] = { name, c.label, c.max, whole(length), whole(fixed), (contents(c, now)) }
    end
  end
end
return reply({ #keys < count and 1 or 0, gauges })
