-- A group is one hash. Each locked value has three fields in it: the value's digest names the owner,
-- and two more hold that owner's deadline, in epoch ms, and its count.

local function deadline_field(digest, owner)
  return digest .. ':' .. owner .. ':expire_time'
end

local function count_field(digest, owner)
  return digest .. ':' .. owner .. ':lock_count'
end

-- The value's owner, or false, and that owner's deadline.
local function holder_of(group, digest)
  local owner = redis.call('hget', group, digest)
  return owner, owner and tonumber(redis.call('hget', group, deadline_field(digest, owner))) or 0
end

local function holds_all(group, digests, owner)
  for _, digest in ipairs(digests) do
    if redis.call('hget', group, digest) ~= owner then
      return false
    end
  end
  return true
end

local function raise_deadlines(group, digests, owner, lease)
  local deadline = now() + lease
  for _, digest in ipairs(digests) do
    local _, current = holder_of(group, digest)
    redis.call('hset', group, deadline_field(digest, owner), digits(math.max(current, deadline)))
  end
  raise_ttl(group, lease)
end

local function evict(group, digest, owner)
  redis.call('hdel', group, digest, deadline_field(digest, owner), count_field(digest, owner))
end
