-- Takes all the free permits. A debt, which is a count below zero, stays. Not safe to resend.
--
-- KEYS   counter
-- Reply  {1, how many were taken}
local counter = KEYS[1]

local free = read_counter(counter) or 0
if free <= 0 then
  return {1, 0}
end
redis.call('set', counter, '0', 'keepttl')
return {1, free}
