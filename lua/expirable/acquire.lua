-- Takes permits if enough are free or have expired. A resend finds its own permits.
--
-- KEYS   counter, held permits
-- ARGV   lease in ms, channel, then each permit's id
-- Reply  1 granted; {0, time until the first permit expires} or 0 refused
local counter, held = KEYS[1], KEYS[2]
local lease, channel, permits = ARGV[1], ARGV[2], {unpack(ARGV, 3)}

if not all_live(held, permits) then
  -- What an earlier try took may have expired since.
  give_back(counter, held, channel, permits)
  -- As many as are asked for, after any debt has been paid.
  reclaim(counter, held, channel, #permits - math.min(read_counter(counter) or 0, 0))
  if (read_counter(counter) or 0) < #permits then
    local first_deadline = redis.call('zrange', held, 0, 0, 'withscores')[2]
    return first_deadline and {0, math.max(first_deadline - now(), 0)} or 0
  end
  redis.call('decrby', counter, #permits)
end
raise_deadlines(held, permits, lease)

local ttl = redis.call('pttl', counter)
if ttl > 0 then
  redis.call('pexpire', held, digits(ttl))
end
return 1
