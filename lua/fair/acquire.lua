-- Takes the lock if it is free and nobody is ahead. Otherwise joins the queue, or shows that a
-- waiter in it is alive by moving its deadline on.
--
-- KEYS   lock, queue, deadlines, notes
-- ARGV   field, lease in ms, allowance in ms (0 not to queue), channel prefix
-- Reply  1 granted; {0, when to try again} refused, and after that the head's number if the lock is
--        free and the head is of the same client
local lock, queue = KEYS[1], queue_at(KEYS)
local field, lease, allowance, channel = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4]

local function grant(head)
  -- First, so that a server at `maxmemory` refuses it.
  redis.call('hset', lock, field, '1')
  redis.call('pexpire', lock, lease)
  if head then
    remove_waiter(queue, field)
  end
  return 1
end

local ttl = redis.call('pttl', lock)
local is_free = ttl == -2
if not is_free and redis.call('hexists', lock, field) == 1 then
  raise_ttl(lock, lease)
  return 1
end
local old_head = redis.call('lindex', queue.list, 0)
local queued = old_head and find_waiter(queue, field)
if is_free and (not old_head or old_head == field) then
  -- As `purge` does for any head.
  shift(queue, 1, queued and -(queued.reserve or 0) or 0)
  return grant(old_head)
end
local time = now()
local free_at = time + math.max(ttl, 0)

-- A waiter has its allowance from when the holder must be done. A reserve that was reckoned from the
-- end of a lease holds only from there, so only `forget_lease` moves that end back.
local function keep_place(reserve, source)
  local earlier_end = source and source.alive_until and source.alive_until - source.allowance
  local alive_until = math.max(free_at, earlier_end or 0) + allowance
  write_waiter(queue, {field = field, alive_until = alive_until, allowance = allowance, seen = time, reserve = reserve})
  raise_ttl(queue.notes, alive_until + math.max(reserve, 0) - time)
end

-- How much the chained waiters up to this one may take off. It is an estimate behind one of them.
local function reserve_behind(waiter)
  return waiter and math.max(waiter.reserve or waiter.deadline - free_at, 0) or 0
end

-- Most calls come right after the last, once the waiter has subscribed, and would change next to nothing.
local function is_up_to_date(waiter)
  return waiter.seen and waiter.reserve >= 0
    and math.max(time - waiter.seen, free_at + allowance - waiter.alive_until) < allowance / 100
end

local is_stale = queued and not is_up_to_date(queued)
if is_stale then
  -- A head's shortfall is kept for `purge`, which makes it up to those behind as well.
  keep_place(field == old_head and queued.reserve or reserve_behind(queued), queued)
end
local head, time_left
if is_free or is_stale then
  head, time_left = purge(queue, is_free, old_head, time)
end
if is_free and (not head or head == field) then
  return grant(head)
end
if not queued and allowance > 0 then
  local last = old_head and waiter_at(queue, -1)
  keep_place(reserve_behind(last), last)
  redis.call('rpush', queue.list, field)
end

local hint = math.ceil(allowance / 3)
if not is_free then
  return {0, ttl >= 0 and ttl or hint}
end
if head ~= old_head then
  wake(channel, head)
end
local client, number = string.match(head, '^(.*):(%d+)$')
return {0, math.min(hint, time_left), client == string.match(field, '^(.*):') and number or nil}
