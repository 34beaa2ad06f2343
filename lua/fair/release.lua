-- Ends a hold or a wait, whichever the field has, and wakes the next in line if the lock is free.
--
-- KEYS   lock, queue, deadlines
-- ARGV   field, the allowance that it queued with in ms, channel prefix
-- Reply  1 released; 0 the field did not hold the lock
local lock, queue, deadlines = KEYS[1], KEYS[2], KEYS[3]
local field, allowance, channel = ARGV[1], tonumber(ARGV[2]), ARGV[3]

local released = redis.call('hdel', lock, field)
leave_queue(queue, deadlines, field, allowance)
local head = purge(queue, deadlines, now())
if redis.call('exists', lock) == 0 then
  wake(channel, head)
end
return released
