-- Ends every script. It runs the script's `operation` once for each request in the call, so that
-- requests which are ready together share a round trip and still keep their own outcomes.
--
-- KEYS     the keys of each request in turn
-- ARGV[1]  a number to echo, by which the client knows that the reply is its own
-- ARGV[2]  1 to publish to shard channels as well (read by `publish`)
-- ARGV[3]  keys per request
-- ARGV[4]  arguments per request
-- ARGV[5…] the arguments of each request in turn
-- Reply    {echo, messages that could not be published, then each request's reply or error}
local key_count, arg_count = tonumber(ARGV[3]), tonumber(ARGV[4])
local replies = {tonumber(ARGV[1]), 0}

for request = 0, #KEYS / key_count - 1 do
  local key, arg = request * key_count, 4 + request * arg_count
  local ok, reply = pcall(operation,
    {unpack(KEYS, key + 1, key + key_count)},
    {unpack(ARGV, arg + 1, arg + arg_count)})
  if not ok and type(reply) ~= 'table' then
    reply = {err = tostring(reply)}
  end
  replies[request + 3] = reply
end

replies[2] = unpublished
return replies
