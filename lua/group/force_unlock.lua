-- Frees the values, whoever holds them, and wakes the waiters.
--
-- KEYS   group
-- ARGV   channel, then each value's digest
-- Reply  1 some value was held; 0 none was
local group = KEYS[1]
local channel, digests = ARGV[1], {unpack(ARGV, 2)}

local time, freed = now(), 0
for _, digest in ipairs(digests) do
  local owner, deadline = holder_of(group, digest)
  if owner then
    evict(group, digest, owner)
    freed = deadline > time and 1 or freed
  end
end
if freed == 1 then
  publish(channel, '0')
end
return freed
