-- Takes each charge out of every total that includes it. One that no longer counts is left alone.

local due = {}
for _ = 1, tonumber(argument()) do
  local c = load_counter(argument())
  local id, ends, amount = tonumber(argument()), argument(), argument()
  -- A replica that took over may never have seen the charge.
  if c.head and c.id == id and c.clock < tonumber(ends) and call('ZCOUNT', c.key, ends, ends) == 1 then
    local _, before = read_row(call('ZRANGEBYSCORE', c.key, ends, ends)[1])
    local later, after = call('ZRANGEBYSCORE', c.key, '(' .. ends, '+inf'), c.total
    for i = #later, 1, -1 do
      _, after = read_row(later[i])
    end
    if not exceeds(amount, add(after, before, -1)) then
      due[#due + 1] = { counter = c, ends = ends, amount = amount, later = later }
    end
  end
end
for _, refund in ipairs(due) do
  local c = refund.counter
  call('ZREMRANGEBYSCORE', c.key, '(' .. refund.ends, '+inf')
  for _, row in ipairs(refund.later) do
    local ends, before = read_row(row)
    add_row(c, ends, add(before, refund.amount, -1))
  end
  c.total = add(c.total, refund.amount, -1)
  save_counter(c)
end
return reply(true)
