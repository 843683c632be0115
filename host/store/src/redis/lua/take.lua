-- Judges a call's limits together, and charges all of them or none.

local ROWS_PER_SWEEP = 128
local writes, most = argument() == 'take', tonumber(argument())
local spent, version, count = argument(), tonumber(argument()), tonumber(argument())
local recent = scope .. 'recent'

if spent ~= '' then
  local state = load_state(spent)
  if not (state and state.live and state.version == version) then
    return reply({ 'gone', {}, {} })
  end
  expect_sets(states.names, states.ends)
end
if writes then
  expect_sets(counters.names, recent)
  sweep(counters, 4 * count, drop_counter)
end

local loaded, due, judged, refused = {}, {}, {}, false
for i = 1, count do
  local key, length, fixed = argument(), tonumber(argument()), argument() == '1'
  local monitor, allowance, amount = argument() == '1', argument(), argument()
  local max, label = argument(), argument()
  local c = loaded[key]
  if not c then
    c = load_counter(key)
    c.length, c.fixed, c.amount, c.max, c.label = length, fixed, amount, max, label
    correct(c)
    -- A refused call saves this too, or the wait would never shrink.
    if writes and c.correction then
      save_correction(c)
    end
    c.used = contents(c, now)
    loaded[key] = c
    due[#due + 1] = c
  end
  -- 0 means that it fits, and -1 that it never will.
  local wait = 0
  if allowance == '' then
    wait = -1
  elseif exceeds(c.used, allowance) then
    wait = drains_to(c, allowance) - now
  end
  c.enforced, c.full = c.enforced or not monitor, c.full or wait ~= 0
  refused = refused or (wait ~= 0 and not monitor)
  judged[i] = { c.used, wait }
end
if refused or not writes then
  return reply({ 'judged', judged, {} })
end

local room, needed, wanted = math.max(most - call('ZCARD', counters.ends), 0), 0, 0
for _, c in ipairs(due) do
  c.charged = c.amount ~= ZERO and (c.enforced or not c.full)
  if c.charged and not c.head then
    wanted, needed = wanted + 1, needed + (c.enforced and 1 or 0)
  end
end
if needed > room then
  return reply({ 'full', {}, {} })
end

if spent ~= '' then
  drop_state(spent)
end
local charges = {}
for _, c in ipairs(due) do
  -- A monitor limit never stops a call, so in a full store it goes uncounted instead.
  if c.charged and (c.head or c.enforced or wanted <= room) then
    c.clock = math.max(now, c.clock)
    local ends = window_end(c, c.clock)
    if ends ~= c.ends then
      add_row(c, ends, c.total)
    end
    c.total, c.ends = add(c.total, c.amount, 1), ends
    save_counter(c)
    local expired = call('ZCOUNT', c.key, 0, digits(c.clock))
    if expired > 0 then
      call('ZREMRANGEBYRANK', c.key, 1, math.min(expired, ROWS_PER_SWEEP))
    end
    enter(counters, c.key, math.max(ends, c.moved_ends))
    call('ZADD', recent, digits(c.clock), c.key)
    keep(ends, recent)
    charges[#charges + 1] = { c.key, c.id, ends, c.amount }
  end
end
return reply({ 'judged', judged, charges })
