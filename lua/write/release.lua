-- Ends a write hold or a writer's wait. If the owner also reads, the lock becomes a read lock.
--
-- KEYS   lock, and the waiting writer's notice if the field may have left one
-- ARGV   field, channel
-- Reply  {1, subscribers} released; 0 the field did not hold the lock
local lock, notice = KEYS[1], KEYS[2]
local field, channel = ARGV[1], ARGV[2]

if redis.call('hdel', lock, field) == 0 then
  if notice and redis.call('get', notice) == field then
    redis.call('del', notice)
    publish(channel, '1')
  end
  return 0
end
if redis.call('hlen', lock) > 1 then
  redis.call('hset', lock, 'mode', 'read')
else
  redis.call('del', lock)
end
return {1, announce_writers_end(channel)}
