-- Sets the number of permits, free and held together.
--
-- KEYS   counter, held permits
-- ARGV   the total, channel
-- Reply  1
local counter, held = KEYS[1], KEYS[2]
local total, channel = ARGV[1], ARGV[2]

local change = total - redis.call('zcard', held) - (read_counter(counter) or 0)
announce_permits(channel, redis.call('incrby', counter, digits(change)))
return 1
