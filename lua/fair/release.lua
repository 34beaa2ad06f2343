-- Ends a hold or a wait, whichever the field has, and wakes the next in line if the lock is free.
--
-- KEYS   lock, queue, deadlines, notes
-- ARGV   field, channel prefix
-- Reply  1 released; 0 the field did not hold the lock
local lock, queue = KEYS[1], queue_at(KEYS)
local field, channel = ARGV[1], ARGV[2]

local released = redis.call('hdel', lock, field)
local leaver = released == 0 and find_waiter(queue, field)
if leaver then
  -- A chained waiter right behind has counted from the leaver's allowance, and now counts from that of
  -- the one ahead. Otherwise waiters that give up would make the chain ever longer.
  local position = redis.call('lpos', queue.list, field)
  local behind = position and waiter_at(queue, position + 1)
  if behind and not behind.allowance then
    local ahead = position > 0 and waiter_at(queue, position - 1)
    shift(queue, position + 1, (ahead and ahead.allowance or 0) - (leaver.allowance or 0))
  end
  remove_waiter(queue, field)
end
local is_free = released == 1 or redis.call('exists', lock) == 0
local head = purge(queue, is_free)
if is_free then
  wake(channel, head)
end
return released
