-- A fair lock's waiters are a list, next in line on the left, and a sorted set of their deadlines.
--
-- Java gives a waiter the last deadline plus its own allowance, and when the waiter leaves takes that
-- allowance off every deadline behind it. Earlier releases of this library do the same. Call theirs
-- chained waiters. Ours neither add to the chain nor take from it, so that a grant touches nobody
-- else and the dead run out together. Each has a note in a hash: until when it counts as alive, its
-- allowance, and when it last called. Its deadline is the first plus a reserve, for the chained waiters
-- ahead to take off.

-- For how long after a waiter's last call a lease still counts that has ended. One that lives calls
-- within 5 s and a third of `fair_wait_timeout`, if it waits that long. A default lease is no longer, so
-- it costs no correction.
local MAX_ENDED_LEASE = 30000

-- These bound the time of a call. Later calls drop the rest of the dead, and correct the rest of
-- the deadlines as their waiters near the head.
local MAX_SHIFTED = 500
local drops_left, rewrites_left, shifts_left = 200, 200, 2 * MAX_SHIFTED

local function queue_at(keys)
  return {list = keys[2], deadlines = keys[3], notes = keys[4]}
end

-- Nothing if it is not in the queue. A chained waiter has only `field` and `deadline`.
local function find_waiter(queue, field)
  local deadline = field and tonumber(redis.call('zscore', queue.deadlines, field))
  if not deadline then
    return nil
  end
  local note = redis.call('hget', queue.notes, field) or ''
  local alive_until, allowance, seen = string.match(note, '^(%d+) (%d+) (%d+)$')
  return {
    field = field,
    deadline = deadline,
    alive_until = tonumber(alive_until),
    allowance = tonumber(allowance),
    seen = tonumber(seen),
    reserve = alive_until and deadline - alive_until,
  }
end

local function write_waiter(queue, waiter)
  redis.call('zadd', queue.deadlines, digits(waiter.alive_until + waiter.reserve), waiter.field)
  local note = digits(waiter.alive_until) .. ' ' .. digits(waiter.allowance) .. ' ' .. digits(waiter.seen)
  redis.call('hset', queue.notes, waiter.field, note)
end

local function waiter_at(queue, position)
  return find_waiter(queue, redis.call('lindex', queue.list, position))
end

-- Adds `change` to the deadlines from `position` on.
local function shift(queue, position, change)
  if change ~= 0 and shifts_left > 0 then
    for _, field in ipairs(redis.call('lrange', queue.list, position, position + MAX_SHIFTED - 1)) do
      redis.call('zadd', queue.deadlines, 'XX', 'INCR', digits(change), field)
      shifts_left = shifts_left - 1
    end
  end
end

local function remove_waiter(queue, field)
  redis.call('lrem', queue.list, 1, field)
  redis.call('zrem', queue.deadlines, field)
  redis.call('hdel', queue.notes, field)
  -- Java leaves the notes of those that it drops.
  if redis.call('exists', queue.list) == 0 then
    redis.call('del', queue.notes)
  end
end

-- For a lock that is free: takes a long lease out of the deadlines of the head and of ours right behind
-- it. It cannot be left out from the start, since Java's waiters count from those deadlines.
local function forget_lease(queue, head)
  local waiter, position = head, 0
  while waiter and waiter.seen and (position == 0 or rewrites_left > 0) do
    local limit = waiter.seen + MAX_ENDED_LEASE + waiter.allowance
    if waiter.alive_until <= limit then
      return
    end
    waiter.alive_until = limit
    write_waiter(queue, waiter)
    position, rewrites_left = position + 1, rewrites_left - 1
    waiter = waiter_at(queue, position)
  end
end

-- Drops dead waiters from the head. Returns the head that is left, and in how long it will count as dead.
-- A caller that has read the head and the time passes them on.
local function purge(queue, is_free, field, time)
  field = field or redis.call('lindex', queue.list, 0)
  time = time or field and now()
  while field do
    local head = find_waiter(queue, field) or {deadline = 0}
    if is_free then
      forget_lease(queue, head)
    end
    local time_left = (head.alive_until or head.deadline) - time
    if time_left > 0 then
      -- A head needs no reserve, so what it has is an error that those behind it have inherited.
      shift(queue, 0, -(head.reserve or 0))
      return field, time_left
    elseif drops_left == 0 then
      return field, 0
    end
    remove_waiter(queue, field)
    field, drops_left = redis.call('lindex', queue.list, 0), drops_left - 1
  end
end

-- Each waiter listens on a channel of its own.
local function wake(channel, waiter)
  if waiter then
    publish(channel .. ':' .. waiter, '0')
  end
end
