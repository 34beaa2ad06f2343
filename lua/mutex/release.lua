-- Ends a hold, whatever its count, and wakes the waiters. The key goes with its only field.
--
-- KEYS   lock
-- ARGV   field, channel
-- Reply  {1, subscribers} released, or 1 if there are none; 0 the field is gone
local lock = KEYS[1]
local field, channel = ARGV[1], ARGV[2]

if redis.call('hdel', lock, field) == 0 then
  return 0
end
local subscribers = wake_rivals(channel)
return subscribers > 0 and {1, subscribers} or 1
