-- Deletes a semaphore.
--
-- KEYS   counter, and the set of held permits if they expire
-- Reply  1 deleted; 0 there was none
local counter, held = KEYS[1], KEYS[2]

-- Both fail on other data.
read_counter(counter)
if held then
  redis.call('zcard', held)
end
return math.min(redis.call('del', unpack(KEYS)), 1)
