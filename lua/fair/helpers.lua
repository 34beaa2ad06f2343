-- A fair lock's waiters are a list, next in line on the left, and a sorted set of their deadlines.

-- Drops waiters from the head while their deadlines have passed, and returns the head that is left.
local function purge(queue, deadlines, time)
  while true do
    local head = redis.call('lindex', queue, 0)
    if not head or tonumber(redis.call('zscore', deadlines, head) or 0) > time then
      return head
    end
    redis.call('lpop', queue)
    redis.call('zrem', deadlines, head)
  end
end

-- Takes a waiter out of line. Each deadline behind it included its allowance, and gives that back.
local function leave_queue(queue, deadlines, field, allowance)
  local position = redis.call('lpos', queue, field)
  if position then
    for _, waiter in ipairs(redis.call('lrange', queue, position + 1, -1)) do
      redis.call('zadd', deadlines, 'XX', 'INCR', -allowance, waiter)
    end
    redis.call('lrem', queue, 0, field)
    redis.call('zrem', deadlines, field)
  end
end

-- Each waiter listens on a channel of its own.
local function wake(channel, waiter)
  if waiter then
    publish(channel .. ':' .. waiter, '0')
  end
end
