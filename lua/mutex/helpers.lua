-- Deletes a lock, and says whether there was one. A lock has one field, and its value is a count.
local function delete_lock(lock)
  local fields = redis.call('hlen', lock)
  if fields > 1 or fields == 1 and not tonumber(redis.call('hvals', lock)[1]) then
    wrong_type()
  end
  return redis.call('del', lock) == 1
end
