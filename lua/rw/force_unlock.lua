-- Frees a read-write lock if it is held in the given mode, and wakes the waiters.
--
-- KEYS   lock
-- ARGV   'read' or 'write', channel
-- Reply  1 freed; 0 it was not held in that mode
local lock = KEYS[1]
local side, channel = ARGV[1], ARGV[2]

if redis.call('hget', lock, 'mode') ~= side then
  return 0
end
local fields = redis.call('hgetall', lock)
for index = 1, #fields, 2 do
  if #fields == 2 or fields[index] ~= 'mode' and not is_hold(fields[index], fields[index + 1]) then
    wrong_type()
  end
end
redis.call('del', lock)
if side == 'write' then
  announce_writers_end(channel)
else
  publish(channel, '0')
end
return 1
