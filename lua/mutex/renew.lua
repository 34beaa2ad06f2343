-- Makes a hold last at least one lease from now.
--
-- KEYS   lock
-- ARGV   field, lease in ms
-- Reply  1 renewed; 0 the field is gone
local lock = KEYS[1]
local field, lease = ARGV[1], ARGV[2]

if redis.call('hexists', lock, field) == 0 then
  return 0
end
raise_ttl(lock, lease)
return 1
