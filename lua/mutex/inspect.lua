-- Reads a lock's holders.
--
-- KEYS   lock
-- Reply  {TTL, then each holder's field and count}
local lock = KEYS[1]

local reply = redis.call('hgetall', lock)
table.insert(reply, 1, redis.call('pttl', lock))
return reply
