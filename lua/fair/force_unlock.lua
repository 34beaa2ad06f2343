-- Frees the lock, whoever holds it, and wakes the next in line. The queue is kept.
--
-- KEYS   lock, queue, deadlines, notes
-- ARGV   channel prefix
-- Reply  1 freed; 0 it was free
local lock, queue = KEYS[1], queue_at(KEYS)
local channel = ARGV[1]

local freed = delete_lock(lock)
wake(channel, purge(queue, true))
return freed and 1 or 0
