-- Raises the counter to a MultiLock's token, and never lowers it.
--
-- KEYS   lock, token counter
-- ARGV   field, token
-- Reply  1 the counter is at least the token; 0 the field is gone
local lock, counter = KEYS[1], KEYS[2]
local field, token = ARGV[1], ARGV[2]

if redis.call('hexists', lock, field) == 0 then
  return 0
end
-- Compared as decimal text, which is exact. It is written either way, for the sake of WAIT.
local current = redis.call('get', counter) or '0'
local is_lower = #current < #token or #current == #token and current < token
redis.call('set', counter, is_lower and token or current)
return 1
