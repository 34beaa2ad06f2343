-- Takes all the values, or none. A holder whose deadline has passed is displaced.
--
-- KEYS   group
-- ARGV   field, lease in ms, then each value's digest
-- Reply  1 granted; {0, time to the last of the holders' deadlines} refused
local group = KEYS[1]
local field, lease, digests = ARGV[1], ARGV[2], {unpack(ARGV, 3)}

-- Every field of a group begins with a digest. Any other hash would expire with the lease.
local sample = redis.call('hrandfield', group)
if sample and #string.match(sample, '^[%w+/]*') ~= #digests[1] then
  wrong_type()
end

local time, busy_until = now(), 0
for _, digest in ipairs(digests) do
  local owner, deadline = holder_of(group, digest)
  if owner ~= field then
    busy_until = math.max(busy_until, deadline)
  end
end
if busy_until > time then
  return {0, busy_until - time}
end

for _, digest in ipairs(digests) do
  local owner = redis.call('hget', group, digest)
  if owner ~= field then
    redis.call('hset', group, digest, field, count_field(digest, field), '1')
    if owner then
      redis.call('hdel', group, deadline_field(digest, owner), count_field(digest, owner))
    end
  end
end
raise_deadlines(group, digests, field, lease)
return 1
