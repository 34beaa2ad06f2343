-- Takes a free lock and draws its token. A resend finds its own field and draws no second one.
--
-- KEYS   lock, token counter
-- ARGV   field, lease in ms
-- Reply  {1, token} granted; {0, the holder's TTL} refused
local lock, counter = KEYS[1], KEYS[2]
local field, lease = ARGV[1], ARGV[2]

local ttl = redis.call('pttl', lock)
if ttl == -2 then
  local token = next_token(counter)
  redis.call('hset', lock, field, '1')
  redis.call('pexpire', lock, lease)
  return {1, token}
elseif redis.call('hexists', lock, field) == 1 then
  raise_ttl(lock, lease)
  return {1, current_token(counter)}
end
return {0, ttl}
