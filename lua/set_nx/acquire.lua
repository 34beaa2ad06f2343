-- Takes a free lock by SET NX. A resend finds its own value.
--
-- KEYS   lock
-- ARGV   value, lease in ms
-- Reply  1 granted; {0, the holder's TTL} refused
local lock = KEYS[1]
local value, lease = ARGV[1], ARGV[2]

if redis.call('set', lock, value, 'nx', 'px', lease) then
  return 1
elseif redis.call('get', lock) == value then
  raise_ttl(lock, lease)
  return 1
end
return {0, redis.call('pttl', lock)}
