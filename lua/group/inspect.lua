-- Reads who holds any of the values.
--
-- KEYS   group
-- ARGV   each value's digest
-- Reply  {time to the last deadline, then {access, owner, count} for each holder}
local group = KEYS[1]
local digests = ARGV

local time, reply, seen = now(), {-2}, {}
for _, digest in ipairs(digests) do
  local owner, deadline = holder_of(group, digest)
  if deadline > time then
    reply[1] = math.max(reply[1], deadline - time)
    if not seen[owner] then
      seen[owner] = true
      table.insert(reply, holder('exclusive', owner, redis.call('hget', group, count_field(digest, owner)) or '1'))
    end
  end
end
return reply
