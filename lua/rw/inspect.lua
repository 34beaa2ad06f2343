-- Reads the holders of one side of a read-write lock.
--
-- KEYS   lock
-- ARGV   'read' or 'write'
-- Reply  {TTL, then {access, owner, count} for each holder}
local lock = KEYS[1]
local side = ARGV[1]

local fields = redis.call('hgetall', lock)
if #fields > 0 and redis.call('hexists', lock, 'mode') == 0 then
  wrong_type()
end
local reply = {redis.call('pttl', lock)}
for index = 1, #fields, 2 do
  local writer = string.match(fields[index], '^(.*):write$')
  if fields[index] ~= 'mode' and (writer ~= nil) == (side == 'write') then
    table.insert(reply, holder(side, writer or fields[index], fields[index + 1]))
  end
end
return reply
