-- The number in a counter, or nil if there is no such key.
local function read_counter(key)
  local text = redis.call('get', key)
  if text and not string.find(text, '^%-?%d+$') then
    wrong_type()
  end
  return tonumber(text)
end

-- Wakes the waiters of a semaphore. A number below zero would throw in Java's listener.
local function announce_permits(channel, free)
  if free > 0 then
    publish(channel, digits(free))
  end
end
