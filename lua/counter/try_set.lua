-- Gives a semaphore or a latch its first count.
--
-- KEYS   counter
-- ARGV   count, channel, message
-- Reply  1 set; 0 it already had one
local counter = KEYS[1]
local count, channel, message = ARGV[1], ARGV[2], ARGV[3]

if read_counter(counter) then
  return 0
end
redis.call('set', counter, count)
publish(channel, message)
return 1
