-- Begins every script: the helpers that operations share.

-- -1024 * the call's number + 2 * its requests + 1 if messages go to shard channels as well. The reply
-- echoes it, by which the client knows that the reply is its own.
local tag = tonumber(ARGV[#ARGV])
ARGV[#ARGV] = nil
local unpublished = 0

-- Wakes the waiters on a channel, and returns how many subscribers there may be. A user who may
-- not publish must still be able to release, so a refusal is only counted.
local function publish(channel, message)
  local receivers = redis.pcall('publish', channel, message)
  if type(receivers) ~= 'number' then
    unpublished = unpublished + 1
    receivers = 0
  end
  if tag % 2 == 1 then
    -- Each Redisson instance listens in just one of the two ways. Before Redis 7 this one fails.
    redis.pcall('spublish', channel, message)
    -- PUBLISH does not count the subscribers of other nodes.
    return receivers + 1
  end
  return receivers
end

-- Publishes a release, and returns how many subscribers may want the lock. A client that only waits until
-- the lock is free says so by a second subscription.
local function wake_rivals(channel)
  local receivers = publish(channel, '0')
  local observers = receivers > tag % 2 and redis.pcall('pubsub', 'numsub', channel .. ':observers')[2]
  return math.max(receivers - (observers or 0), tag % 2)
end

-- Has `step` run when all the call's requests have, once for each key.
local last_steps
local function at_end(key, step)
  last_steps = last_steps or {}
  if not last_steps[key] then
    last_steps[key], last_steps[#last_steps + 1] = true, step
  end
end

-- A computed number as an argument. Redis 7.2.0 to 7.2.4 would write a round one as 1e+8.
local function digits(number)
  return string.format('%.0f', number)
end

-- Never shortens a TTL, yet always writes: a WAIT that follows no write proves nothing.
local function raise_ttl(key, lease)
  redis.call('pexpire', key, digits(math.max(redis.call('pttl', key), tonumber(lease))))
end

-- At `maxmemory`, Redis refuses a command that may use memory, but only until the script's first
-- write. What is already held must stay usable, so its scripts begin with one that changes nothing.
local function pass_memory_limit(hash)
  redis.call('hdel', hash, '')
end

-- The server's clock, in epoch milliseconds.
local function now()
  local time = redis.call('time')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- For a key that has the right Redis type, but other data.
local function wrong_type()
  error({err = 'WRONGTYPE the key holds other data'})
end
