-- Makes a hold last at least one lease from now.
--
-- KEYS   lock
-- ARGV   value, lease in ms (0 only to check)
-- Reply  1 still held; 0 the value is gone
local lock = KEYS[1]
local value, lease = ARGV[1], ARGV[2]

if redis.call('get', lock) ~= value then
  return 0
end
if lease ~= '0' then
  raise_ttl(lock, lease)
end
return 1
