-- Takes a free lock for writing. A writer that will wait behind readers leaves a notice, which keeps
-- out new readers of this library so that they cannot starve it. Java's readers do not look at it.
--
-- KEYS   lock, the waiting writer's notice
-- ARGV   field, lease in ms, 1 if the caller will wait
-- Reply  1 granted; {0, when to try again} refused
local lock, notice = KEYS[1], KEYS[2]
local field, lease, waits = ARGV[1], ARGV[2], ARGV[3] == '1'
-- A writer that is alive comes back in half this time, and one that has died is soon forgotten.
local NOTICE_MS = 2000

local ttl = redis.call('pttl', lock)
if ttl == -2 then
  redis.call('hset', lock, 'mode', 'write', field, '1')
  redis.call('pexpire', lock, lease)
  redis.call('del', notice)
  return 1
elseif redis.call('hexists', lock, field) == 1 then
  raise_ttl(lock, lease)
  return 1
elseif waits and redis.call('hget', lock, 'mode') == 'read' then
  redis.call('set', notice, field, 'px', NOTICE_MS)
  return {0, ttl >= 0 and math.min(ttl, NOTICE_MS / 2) or NOTICE_MS / 2}
end
return {0, ttl}
