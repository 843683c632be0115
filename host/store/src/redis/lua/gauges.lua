-- Lists the counters that hold something, among those charged last.

local most, looked_at, gauges = tonumber(argument()), tonumber(argument()), {}
for _, key in ipairs(call('ZREVRANGE', scope .. 'recent', 0, looked_at - 1)) do
  if #gauges == most then
    break
  elseif is_live(counters, key) then
    local c = load_counter(key)
    if c.head and c.ends > now then
      local name, length, fixed = string.match(key, '^c:(.*):(%d+):([01])$', #scope + 1)
      gauges[#gauges + 1] = { name, c.label, c.max, whole(length), whole(fixed), (contents(c, now)) }
    end
  end
end
return reply(gauges)
