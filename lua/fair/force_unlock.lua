-- Frees the lock, whoever holds it, and wakes the next in line. The queue is kept.
--
-- KEYS   lock, queue, deadlines
-- ARGV   channel prefix
-- Reply  1 freed; 0 it was free
local lock, queue, deadlines = KEYS[1], KEYS[2], KEYS[3]
local channel = ARGV[1]

local freed = delete_lock(lock)
wake(channel, purge(queue, deadlines, now()))
return freed and 1 or 0
