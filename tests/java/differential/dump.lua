-- Describes every key that contains a name, one line for each value, field or member. A TTL or a
-- deadline shows only as whether it is within a minute of the tests' lease of two minutes.
--
-- ARGV   the name
local lines, now = {}, redis.call('time')[1] * 1000

local function span(ms)
  return math.abs(ms - 120000) < 60000 and 'one lease' or ms
end

local function value(text)
  local number = tonumber(text)
  return number and number > 1e12 and span(number - now) or text
end

for _, key in ipairs(redis.call('keys', '*' .. ARGV[1] .. '*')) do
  local kind = redis.call('type', key).ok
  local function add(content)
    table.insert(lines, key .. ' (' .. kind .. ', TTL ' .. span(redis.call('pttl', key)) .. ') ' .. content)
  end
  if kind == 'hash' then
    local fields = redis.call('hgetall', key)
    for index = 1, #fields, 2 do
      add(fields[index] .. ' = ' .. value(fields[index + 1]))
    end
  elseif kind == 'zset' then
    local members = redis.call('zrange', key, 0, -1, 'withscores')
    for index = 1, #members, 2 do
      add(#members[index] .. ' bytes = ' .. value(members[index + 1]))
    end
  else
    add(redis.call('get', key))
  end
end
return lines
