-- Starts every script.

local GRACE_MS = 60000
local position, last_key = 0, ''

local function argument()
  position = position + 1
  return ARGV[position]
end

local function damaged()
  error({ err = 'DAMAGED the key ' .. last_key .. ' is not as Callgate wrote it' })
end

-- As redis.call, but damage is reported with its key.
local function call(command, key, ...)
  last_key = key
  local answer = redis.pcall(command, key, ...)
  if type(answer) == 'table' and answer.err then
    return string.find(answer.err, 'WRONGTYPE') and damaged() or error(answer)
  end
  return answer
end

local function whole(text)
  return text and string.find(text, '^%d+$') and tonumber(text) or damaged()
end

-- Lua's own conversion keeps only 14 digits.
local function digits(number)
  return string.format('%.0f', number)
end

local time = redis.call('TIME')
local real_us = time[1] * 1000000 + time[2]
local real_ms = math.floor(real_us / 1000)
if real_ms > tonumber(argument()) then
  return { real_ms, 0, 0 }
end
local now = tonumber(argument()) or real_ms
local root, scope = argument(), argument()

local function reply(value)
  return { real_ms, 1, value }
end

-- Keeps keys until a little after `ends`, or longer if they were to last longer.
local function keep(ends, ...)
  local at = real_ms + (ends - now) + GRACE_MS
  for _, key in ipairs({ ... }) do
    if call('PEXPIRETIME', key) < at then
      call('PEXPIREAT', key, digits(at))
    end
  end
end

-- The scope that a counter's or a state's key is in, and the prefix that it stands for.
local function scope_of(key)
  local length, first = string.match(key, '^(%d+):()', #root + 1)
  local last = whole(length) + first - 1
  return string.sub(key, 1, last + 1), string.sub(key, first, last)
end

-- Each kind of key is listed by name, for ranges, and by when it ends, for sweeps.
local function index(kind)
  return { names = root .. kind .. '-names', ends = root .. kind .. '-ends' }
end

local function enter(list, key, ends)
  call('ZADD', list.names, 0, key)
  call('ZADD', list.ends, digits(ends), key)
  keep(ends, key, list.names, list.ends)
end

local function remove(list, key)
  call('UNLINK', key)
  call('ZREM', list.names, key)
  call('ZREM', list.ends, key)
end

local function is_live(list, key)
  return (tonumber(call('ZSCORE', list.ends, key)) or 0) > now
end

-- UTF-8 has no byte 255, so it sorts after every name with this start.
local function named(list, start, count)
  return call('ZRANGEBYLEX', list.names, '[' .. start, '(' .. start .. '\255', 'LIMIT', 0, count)
end

local function sweep(list, count, drop)
  for _, key in ipairs(call('ZRANGEBYSCORE', list.ends, '-inf', digits(now - GRACE_MS), 'LIMIT', 0, count)) do
    drop(key)
  end
end

-- Redis undoes nothing, so a key of the wrong type must stop a script before its first charge.
local function expect_sets(...)
  for _, key in ipairs({ ... }) do
    call('ZCARD', key)
  end
end
