-- Lists a batch of counters' keys, under every prefix, from the start or after a key.

local from, count = argument(), argument()
return reply(call('ZRANGEBYLEX', counters.names, from, '+', 'LIMIT', 0, count))
