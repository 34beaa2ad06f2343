-- Frees a lock whose kind is not known, and wakes the waiters of every kind that it could be.
--
-- KEYS   lock, a fair lock's queue, deadlines and notes
-- ARGV   channel, a read-write lock's channel
-- Reply  1 freed; 0 it was free
local lock, queue = KEYS[1], queue_at(KEYS)
local channel, rw_channel = ARGV[1], ARGV[2]

local mode = recognise(lock)
if not mode then
  return 0
end
if mode == 'exclusive' then
  wake(channel, purge(queue, true))
  publish(channel, '0')
elseif mode == 'write' then
  announce_writers_end(rw_channel)
else
  publish(rw_channel, '0')
end
redis.call('del', lock)
return 1
