-- Frees a lock, whoever holds it, and wakes the waiters.
--
-- KEYS   lock
-- ARGV   channel
-- Reply  1 freed; 0 it was free
local lock = KEYS[1]
local channel = ARGV[1]

if not delete_lock(lock) then
  return 0
end
publish(channel, '0')
return 1
