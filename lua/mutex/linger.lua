-- Ends a hold, but keeps the lock taken for the rest of its minimum time. The field is renamed, so
-- that a renewal which is still on its way cannot add to that time.
--
-- KEYS   lock
-- ARGV   field, the field that takes its place, time left in ms, channel
-- Reply  {1} done; {0} the field is gone
local lock = KEYS[1]
local field, stand_in, time_left, channel = ARGV[1], ARGV[2], ARGV[3], ARGV[4]

if redis.call('hexists', lock, field) == 0 then
  return {0}
end
redis.call('hset', lock, stand_in, '1')
redis.call('hdel', lock, field)
redis.call('pexpire', lock, time_left)
-- Expiry is silent, and waiters are sleeping out the old TTL.
publish(channel, '0')
return {1}
