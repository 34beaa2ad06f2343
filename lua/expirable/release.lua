-- Frees those of the permits that are still held.
--
-- KEYS   counter, held permits
-- ARGV   channel, then each permit's id
-- Reply  1 all were released; 0 some permit was gone or had expired
local counter, held = KEYS[1], KEYS[2]
local channel, permits = ARGV[1], {unpack(ARGV, 2)}

local were_live = all_live(held, permits)
give_back(counter, held, channel, permits)
return were_live and 1 or 0
