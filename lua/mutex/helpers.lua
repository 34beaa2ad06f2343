-- Deletes a lock, and says whether there was one. A lock has one field, and its value is a count.
local function delete_lock(lock)
  local fields = redis.call('hlen', lock)
  if fields > 1 or fields == 1 and not tonumber(redis.call('hvals', lock)[1]) then
    wrong_type()
  end
  return redis.call('del', lock) == 1
end

-- Gives a hold's last milliseconds to a stand-in, so that a renewal which is still on its way cannot
-- add to them. The caller must wake the waiters: they sleep out the old TTL, and expiry is silent.
local function linger(lock, field, stand_in, time_left)
  if redis.call('hexists', lock, field) == 0 then
    return false
  end
  redis.call('hset', lock, stand_in, '1')
  redis.call('hdel', lock, field)
  redis.call('pexpire', lock, time_left)
  return true
end
