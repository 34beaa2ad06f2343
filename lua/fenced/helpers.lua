-- Draws the next token, as text: Lua's numbers are not exact over all 63 bits. A counter that
-- expired would repeat its tokens, so a TTL that Java's MultiLock has put on it is removed.
local function next_token(counter)
  if not string.find(redis.call('get', counter) or '0', '^%d+$') then
    wrong_type()
  end
  redis.call('incr', counter)
  redis.call('persist', counter)
  return redis.call('get', counter)
end

-- The token of a hold that a resent request has found. Nobody has drawn one since.
local function current_token(counter)
  return redis.call('get', counter) or next_token(counter)
end
