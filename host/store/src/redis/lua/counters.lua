-- A counter is one sorted set, so it is never half there. Its head has score -1. Each other row has the
-- time that it stops counting as its score, and holds the running total before it. So the amount in a
-- window is the total now less that of the oldest row that still counts.
--
-- Amounts are 16 hex digits, worked on as two halves because Lua has only doubles. They wrap at 2^63.

local counters = index('counter')
-- As MAX_SKEW_MS in limit.rs.
local MAX_SKEW_MS = 60000
local ZERO, HALF = '0000000000000000', 2 ^ 32
local AMOUNT = '([0-7]' .. string.rep('%x', 15) .. ')'

local function halves(amount)
  return tonumber(string.sub(amount, 1, 8), 16), tonumber(string.sub(amount, 9), 16)
end

local function add(a, b, sign)
  local a_high, a_low = halves(a)
  local b_high, b_low = halves(b)
  local low = a_low + sign * b_low
  return string.format('%08x%08x', (a_high + sign * b_high + math.floor(low / HALF)) % (HALF / 2), low % HALF)
end

local function exceeds(a, b)
  local a_high, a_low = halves(a)
  local b_high, b_low = halves(b)
  return a_high > b_high or (a_high == b_high and a_low > b_low)
end

local function load_counter(key)
  local head = call('ZRANGE', key, 0, 0)[1]
  if not head then
    return { key = key, id = real_us, total = ZERO, clock = 0, ends = 0, moved_ends = 0 }
  end
  local id, total, clock, ends, max, label =
    string.match(head, '^(%d+) ' .. AMOUNT .. ' (%d+) (%d+) ' .. AMOUNT .. ' (.*)$')
  -- After the clock was set back, the head notes what was moved. UTF-8 has no byte 255, so no label looks like that.
  local moved_ends, moved, rest = string.match(label or '', '^\255(%d+) ' .. AMOUNT .. ' (.*)$')
  return {
    key = key, head = head, id = whole(id), total = total,
    clock = whole(clock), ends = whole(ends), max = max, label = rest or label,
    moved = moved, moved_ends = tonumber(moved_ends) or 0,
  }
end

local function save_counter(c)
  local note = c.moved_ends > now and '\255' .. digits(c.moved_ends) .. ' ' .. c.moved .. ' ' or ''
  local head = table.concat({ digits(c.id), c.total, digits(c.clock), digits(c.ends), c.max, note .. c.label }, ' ')
  call('ZADD', c.key, -1, head)
  if c.head and c.head ~= head then
    call('ZREM', c.key, c.head)
  end
  c.head = head
end

local function read_row(row)
  local ends, before = string.match(row or '', '^(%d+) ' .. AMOUNT .. '$')
  return whole(ends), before
end

local function add_row(c, ends, before)
  call('ZADD', c.key, digits(ends), digits(ends) .. ' ' .. before)
end

-- The amount in the window, and when its oldest row stops counting. It is judged no earlier than its newest charge.
local function contents(c, at)
  at = math.max(at, c.clock)
  if c.ends <= at then
    return ZERO, at
  end
  local row = call('ZRANGEBYSCORE', c.key, '(' .. digits(at), '+inf', 'LIMIT', 0, 1)[1]
  -- A correction has no row until it is saved.
  if not row and c.correction then
    return c.correction, c.ends
  end
  local ends, before = read_row(row)
  if ends <= at then
    damaged()
  end
  return add(c.total, before, -1), math.min(ends, c.ends)
end

-- When a charge taken at `at` stops counting.
local function window_end(c, at)
  return at - (c.fixed and math.fmod(at, c.length) or 0) + c.length
end

-- Makes up for a jump of the clock, in memory. Charges that lie in the future are dated now, so that they count for
-- one more window. If the clock returns to their time, it was the earlier time that was wrong, and they count again.
local function correct(c)
  if c.clock - now > MAX_SKEW_MS then
    local ends, moved = window_end(c, now), ZERO
    if c.ends > ends then
      moved = contents(c, ends)
      c.clock = now
      c.total = add(add(c.total, (contents(c, ends)), -1), moved, 1)
      c.moved, c.moved_ends, c.ends = moved, c.ends, ends
    end
    c.clock, c.correction = now, moved
  elseif now < c.moved_ends and now >= c.moved_ends - c.length and now >= c.clock then
    local used = contents(c, now)
    if exceeds(c.moved, used) then
      c.correction = add(c.moved, used, -1)
      c.total, c.ends = add(c.total, c.correction, 1), math.max(c.ends, c.moved_ends)
      c.clock, c.moved_ends = now, 0
    end
  end
end

local function save_correction(c)
  call('ZREMRANGEBYSCORE', c.key, '(' .. digits(c.ends), '+inf')
  if call('ZCOUNT', c.key, digits(c.ends), digits(c.ends)) == 0 then
    add_row(c, c.ends, add(c.total, c.correction, -1))
  end
  save_counter(c)
end

-- When a window that holds more than `allowance` stops doing so.
local function drains_to(c, allowance)
  local _, earliest = contents(c, now)
  local latest, guess = c.ends, earliest
  while earliest < latest do
    local used, next_end = contents(c, guess)
    if exceeds(used, allowance) then
      earliest = next_end
    else
      latest = guess
    end
    guess = earliest + math.floor((latest - earliest) / 2)
    -- Past 2^53 the middle can round up to the end.
    if guess >= latest then
      guess = earliest
    end
  end
  return latest
end

local function drop_counter(key)
  remove(counters, key)
  call('ZREM', scope_of(key) .. 'recent', key)
end
