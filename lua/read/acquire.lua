-- Joins the readers, unless a writer holds the lock or has announced that it waits.
--
-- KEYS   lock, hold key 1, the waiting writer's notice
-- ARGV   field, lease in ms, the same owner's write field or ''
-- Reply  1 granted; {0, when to try again} refused
local lock, first_hold_key, notice = KEYS[1], KEYS[2], KEYS[3]
local field, lease, own_writer = ARGV[1], ARGV[2], ARGV[3]

if redis.call('hexists', lock, field) == 0 then
  if redis.call('hexists', lock, own_writer) == 0 then
    local ttl = redis.call('pttl', lock)
    -- A key without a mode is a lock of another kind.
    if ttl ~= -2 and redis.call('hget', lock, 'mode') ~= 'read' then
      return {0, ttl}
    end
    local notice_ttl = redis.call('pttl', notice)
    if notice_ttl >= 0 then
      return {0, notice_ttl}
    end
  end
  redis.call('hsetnx', lock, 'mode', 'read')
  redis.call('hset', lock, field, '1')
end
raise_ttl(lock, lease)
raise_hold_key(first_hold_key, lease)
return 1
