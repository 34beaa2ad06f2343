-- Reads a lock's holders.
--
-- KEYS   lock
-- Reply  {TTL, then {access, owner, count} for each holder}
local lock = KEYS[1]

local fields, reply = redis.call('hgetall', lock), {redis.call('pttl', lock)}
for index = 1, #fields, 2 do
  table.insert(reply, holder('exclusive', fields[index], fields[index + 1]))
end
return reply
