-- Frees a lock, whoever holds it, and wakes the waiters.
--
-- KEYS   lock
-- ARGV   channel
-- Reply  {1} freed; {0} it was free
local lock = KEYS[1]
local channel = ARGV[1]

-- HLEN, unlike EXISTS, fails on a key of another type.
if redis.call('hlen', lock) == 0 then
  return {0}
end
redis.call('del', lock)
publish(channel, '0')
return {1}
