-- Each entry of a reader has a hold key, whose TTL is its lease. A reader without a live hold key is
-- evicted by the next read release, so hold key 1 carries the TTL of the whole hold.

local function hold_key(prefix, field, entry)
  return prefix .. field .. ':rwlock_timeout:' .. entry
end

local function raise_hold_key(key, lease)
  redis.call('set', key, '1', 'px', digits(math.max(redis.call('pttl', key), tonumber(lease))))
end

local function delete_hold_keys(prefix, field, first, last)
  for entry = first, last do
    redis.call('del', hold_key(prefix, field, entry))
  end
end
