-- Wakes the waiters when a write hold ends, and returns how many subscribers there may be.
-- Java wakes all its parked waiters on 1, but remembers only a 0 for one that has yet to park.
local function announce_writers_end(channel)
  publish(channel, '1')
  return wake_rivals(channel)
end
