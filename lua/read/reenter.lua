-- Writes a reader's count after a re-entry. It can be lower than before, if other entries have ended.
--
-- KEYS   lock, hold key 1, the new entry's hold key
-- ARGV   field, the new count, lease in ms, hold key prefix
-- Reply  1 written; 0 the field is gone
local lock, first_hold_key, new_hold_key = KEYS[1], KEYS[2], KEYS[3]
local field, count, lease, prefix = ARGV[1], ARGV[2], ARGV[3], ARGV[4]

local old_count = tonumber(redis.call('hget', lock, field))
if not old_count then
  return 0
end
pass_memory_limit(lock)
delete_hold_keys(prefix, field, count + 1, old_count)
redis.call('hset', lock, field, count)
raise_ttl(lock, lease)
raise_hold_key(first_hold_key, lease)
raise_hold_key(new_hold_key, lease)
return 1
