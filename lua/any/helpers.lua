-- Tells a lock from other data when nobody has said what kind of lock to expect.

local function hex(length)
  return string.rep('[0-9a-f]', length)
end
-- A client's UUID and a thread id, which may be negative.
local OWNER = '^' .. table.concat({hex(8), hex(4), hex(4), hex(4), hex(12)}, '%-') .. ':%-?%d+$'

-- The lock's mode ('exclusive', 'read' or 'write') and its holds, each {access, owner, count}.
-- Nothing if there is no such key. Any field that a lock would not have makes it other data.
local function recognise(lock)
  local size = redis.call('hlen', lock)
  if size == 0 then
    return nil
  end
  local mode = size == 1 and 'exclusive' or redis.call('hget', lock, 'mode')
  if size > 1 and mode ~= 'read' and mode ~= 'write' then
    wrong_type()
  end

  local fields, holds = redis.call('hgetall', lock), {}
  for index = 1, #fields, 2 do
    local owner, count, access = fields[index], fields[index + 1], mode
    if mode == 'exclusive' or owner ~= 'mode' then
      if mode == 'write' then
        local writer = string.match(owner, '^(.*):write$')
        owner, access = writer or owner, writer and 'write' or 'read'
      end
      if not (string.find(owner, OWNER) and string.find(count, '^[1-9]%d*$') and #count <= 10) then
        wrong_type()
      end
      table.insert(holds, {access, owner, count})
    end
  end
  return mode, holds
end
