-- Reclaims the permits that have expired, and counts the free or the held ones.
--
-- KEYS   counter, held permits
-- ARGV   'free' or 'held', channel
-- Reply  {1, the number}
local counter, held = KEYS[1], KEYS[2]
local which, channel = ARGV[1], ARGV[2]

reclaim(counter, held, channel, -1)
return {1, which == 'held' and redis.call('zcard', held) or read_counter(counter) or 0}
