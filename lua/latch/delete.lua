-- Deletes a latch, which opens it.
--
-- KEYS   counter
-- ARGV   channel
-- Reply  1 deleted; 0 there was none
local counter = KEYS[1]
local channel = ARGV[1]

if not read_counter(counter) then
  return 0
end
redis.call('del', counter)
publish(channel, '1')
-- Java stops at the 1, which leaves its waiters blocked.
publish(channel, '0')
return 1
