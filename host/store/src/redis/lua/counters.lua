-- A counter is one sorted set, so it is never half there. Its head has score -1. Each other row has the
-- time that it stops counting as its score, and holds the running total before it. So the amount in a
-- window is the total now less that of the oldest row that still counts.
--
-- Amounts are 16 hex digits, worked on as two halves because Lua has only doubles. They wrap at 2^63.

local counters = index('counter')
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
    return { key = key, id = real_us, total = ZERO, clock = 0, ends = 0 }
  end
  local id, total, clock, ends, max, label =
    string.match(head, '^(%d+) ' .. AMOUNT .. ' (%d+) (%d+) ' .. AMOUNT .. ' (.*)$')
  return {
    key = key, head = head, id = whole(id), total = total,
    clock = whole(clock), ends = whole(ends), max = max, label = label,
  }
end

local function save_counter(c)
  local head = table.concat({ digits(c.id), c.total, digits(c.clock), digits(c.ends), c.max, c.label }, ' ')
  call('ZADD', c.key, -1, head)
  if c.head and c.head ~= head then
    call('ZREM', c.key, c.head)
  end
end

local function read_row(row)
  local ends, before = string.match(row or '', '^(%d+) ' .. AMOUNT .. '$')
  return whole(ends), before
end

local function add_row(c, ends, before)
  call('ZADD', c.key, digits(ends), digits(ends) .. ' ' .. before)
end

-- The amount in the window, and when its oldest row stops counting. A counter's time never runs backwards.
local function contents(c, at)
  at = math.max(at, c.clock)
  if c.ends <= at then
    return ZERO, at
  end
  local ends, before = read_row(call('ZRANGEBYSCORE', c.key, '(' .. digits(at), '+inf', 'LIMIT', 0, 1)[1])
  if ends <= at then
    damaged()
  end
  return add(c.total, before, -1), ends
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
