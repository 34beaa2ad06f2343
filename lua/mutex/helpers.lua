-- Whether a hash field is `<client>:<number>`, or a writer's, and its value a count.
local function is_hold(field, value)
  return (string.find(field, '.:%-?%d+$') or string.find(field, '%d:write$')) and string.find(value, '^%d+$')
end

-- One holder in the reply of an `inspect`.
local function holder(access, owner, count)
  if not string.find(count, '^%d+$') or #count > 18 then
    wrong_type()
  end
  return {access, owner, count}
end

-- Deletes a lock, and says whether there was one. A lock has one field, an owner with its count.
local function delete_lock(lock)
  local fields = redis.call('hlen', lock)
  local hold = fields == 1 and redis.call('hgetall', lock)
  if fields > 1 or hold and not is_hold(hold[1], hold[2]) then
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
  pass_memory_limit(lock)
  redis.call('hset', lock, stand_in, '1')
  redis.call('hdel', lock, field)
  redis.call('pexpire', lock, time_left)
  return true
end
