-- Reads a lock's value.
--
-- KEYS   lock
-- Reply  {TTL, then {access, the value, 1} if it is held}
local lock = KEYS[1]

local value = redis.call('get', lock)
return value and {redis.call('pttl', lock), {'exclusive', value, 1}} or {-2}
