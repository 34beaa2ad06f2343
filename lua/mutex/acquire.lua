-- Takes a free lock. A resend finds its own field and counts nothing twice.
--
-- KEYS   lock
-- ARGV   field, lease in ms
-- Reply  1 granted; {0, the holder's TTL} refused
local lock = KEYS[1]
local field, lease = ARGV[1], ARGV[2]

local ttl = redis.call('pttl', lock)
if ttl == -2 then
  redis.call('hset', lock, field, '1')
  redis.call('pexpire', lock, lease)
elseif redis.call('hexists', lock, field) == 1 then
  raise_ttl(lock, lease)
else
  return {0, ttl}
end
return 1
