-- Frees those of the values that are still the field's, and wakes the waiters.
--
-- KEYS   group
-- ARGV   field, channel, then each value's digest
-- Reply  {1, subscribers} all were released; 0 some were no longer the field's
local group = KEYS[1]
local field, channel, digests = ARGV[1], ARGV[2], {unpack(ARGV, 3)}

local held = {}
for _, digest in ipairs(digests) do
  if redis.call('hget', group, digest) == field then
    table.insert(held, digest)
  else
    -- Java leaves these behind when it displaces a holder.
    redis.call('hdel', group, deadline_field(digest, field), count_field(digest, field))
  end
end
for _, digest in ipairs(held) do
  evict(group, digest, field)
end
local subscribers = #held > 0 and wake_rivals(channel)
return #held == #digests and {1, subscribers} or 0
