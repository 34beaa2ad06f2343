-- Ends a hold, if the lock still has its value.
--
-- KEYS   lock
-- ARGV   value
-- Reply  1 released; 0 the value is gone
local lock = KEYS[1]
local value = ARGV[1]

if redis.call('get', lock) ~= value then
  return 0
end
return redis.call('del', lock)
