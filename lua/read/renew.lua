-- Makes a read hold last at least one lease from now.
--
-- KEYS   lock, hold key 1
-- ARGV   field, lease in ms
-- Reply  1 renewed; 0 the field is gone
local lock, first_hold_key = KEYS[1], KEYS[2]
local field, lease = ARGV[1], ARGV[2]

if redis.call('hexists', lock, field) == 0 then
  return 0
end
raise_ttl(lock, lease)
raise_hold_key(first_hold_key, lease)
return 1
