-- Adds lines to the audit stream, and drops the oldest until it is within both of its caps.

local stream, tally = root .. 'audit', root .. 'audit-bytes'
local most_lines, most_bytes, ttl = tonumber(argument()), tonumber(argument()), tonumber(argument())
local lines = call('XLEN', stream)
local bytes = lines > 0 and tonumber(call('GET', tally)) or 0
for line in argument do
  call('XADD', stream, '*', 'line', line)
  lines, bytes = lines + 1, bytes + #line
end

local from = '-'
while lines > 0 and (lines > most_lines or bytes > most_bytes) do
  local oldest = call('XRANGE', stream, from, '+', 'COUNT', 1)[1]
  from, lines, bytes = '(' .. oldest[1], lines - 1, bytes - #oldest[2][2]
end
call('XTRIM', stream, 'MAXLEN', lines)
call('SET', tally, digits(math.max(bytes, 0)))
keep(now + ttl, stream, tally)
return reply(true)
