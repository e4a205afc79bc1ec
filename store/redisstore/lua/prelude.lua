-- Every script starts with this. keys.go describes the keys.
local call, sub = redis.call, string.sub
local formatKey, prefix = KEYS[1], KEYS[2]
local inboxKey = prefix .. 'inbox'

-- Redis would format a number as a float, which is slow.
local function digits(n) return string.format('%d', n) end

-- Reads the fields of a hash, and stops early once it has read a few MiB, so
-- that large values do not keep Redis from other work. Go asks for the rest.
local function fetch(key, fields, count)
  local values, size = {}, 0
  for first = 1, count, 16 do
    local chunk = call('HMGET', key, unpack(fields, first, math.min(first + 15, count)))
    for i = 1, #chunk do
      local value = chunk[i]
      values[first + i - 1] = value
      if value then size = size + #value end
    end
    if size > 2097152 then break end
  end
  return values
end

