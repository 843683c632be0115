-- Adds lines to the capped audit stream.

local stream, most, ttl = root .. 'audit', argument(), tonumber(argument())
for line in argument do
  redis.call('XADD', stream, 'MAXLEN', '~', most, '*', 'line', line)
end
keep(now + ttl, stream)
return reply(true)
