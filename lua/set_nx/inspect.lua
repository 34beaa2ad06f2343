-- Reads a lock's value.
--
-- KEYS   lock
-- Reply  {TTL, then the value and 1 if it is held}
local lock = KEYS[1]

local value = redis.call('get', lock)
return value and {redis.call('pttl', lock), value, 1} or {-2}
