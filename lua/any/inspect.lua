-- Reads the holders of a lock whose kind is not known.
--
-- KEYS   lock
-- Reply  {TTL, then {access, owner, count} for each holder}
local lock = KEYS[1]

local _, holds = recognise(lock)
local reply = holds or {}
table.insert(reply, 1, redis.call('pttl', lock))
return reply
