-- Ends a hold, but keeps the lock taken for the rest of its minimum time, under another field.
--
-- KEYS   lock, queue, deadlines, notes
-- ARGV   field, the field that takes its place, time left in ms, channel prefix
-- Reply  1 done; 0 the field is gone
local lock, queue = KEYS[1], queue_at(KEYS)
local field, stand_in, time_left, channel = ARGV[1], ARGV[2], ARGV[3], ARGV[4]

if not linger(lock, field, stand_in, time_left) then
  return 0
end
wake(channel, purge(queue, false))
return 1
