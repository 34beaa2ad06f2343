-- Takes the lock if it is free and nobody is ahead. Otherwise joins the queue, or shows that a
-- waiter in it is alive by moving its deadline on.
--
-- KEYS   lock, queue, deadlines
-- ARGV   field, lease in ms, allowance in ms (0 not to queue), channel prefix
-- Reply  1 granted; {0, when to try again} refused
local lock, queue, deadlines = KEYS[1], KEYS[2], KEYS[3]
local field, lease, allowance, channel = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4]

if redis.call('hexists', lock, field) == 1 then
  raise_ttl(lock, lease)
  return 1
end
local time, ttl = now(), redis.call('pttl', lock)
local free_at = time + math.max(ttl, 0)

-- A waiter has its allowance from when the one ahead of it, or else the holder, must be done.
local function deadline_behind(ahead)
  return math.max(free_at, tonumber(ahead and redis.call('zscore', deadlines, ahead) or 0)) + allowance
end

local position = redis.call('lpos', queue, field)
if position then
  redis.call('zadd', deadlines, 'GT', deadline_behind(position > 0 and redis.call('lindex', queue, position - 1)), field)
end
local old_head = redis.call('lindex', queue, 0)
local head = purge(queue, deadlines, time)

if ttl == -2 and (not head or head == field) then
  leave_queue(queue, deadlines, field, allowance)
  redis.call('hset', lock, field, '1')
  redis.call('pexpire', lock, lease)
  return 1
end
if not position and allowance > 0 then
  redis.call('zadd', deadlines, deadline_behind(redis.call('lindex', queue, -1)), field)
  redis.call('rpush', queue, field)
end
if ttl >= 0 then
  return {0, ttl}
end

local hint = math.ceil(allowance / 2)
if ttl == -2 then
  if head ~= old_head then
    wake(channel, head)
  end
  hint = math.min(hint, redis.call('zscore', deadlines, head) - time)
end
return {0, hint}
