-- Reads a semaphore's free permits or a latch's count.
--
-- KEYS   counter
-- Reply  {1, the number}, which is 0 if there is no such key
local counter = KEYS[1]

return {1, read_counter(counter) or 0}
