-- Reads the audit stream, oldest first.

local from, count, lines = argument(), argument(), {}
for i, entry in ipairs(call('XRANGE', root .. 'audit', from, '+', 'COUNT', count) or {}) do
  lines[i] = { entry[1], entry[2][2] }
end
return reply(lines)
