-- Every script starts with this. keys.go describes the keys.
local call, sub = redis.call, string.sub
local formatKey, prefix = KEYS[1], KEYS[2]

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

-- Orders strings by their bytes, as Redis does. Lua's < follows the locale.
local function before(a, b)
  local at, last = 1, math.min(#a, #b)
  while at + 3 <= last do
    local x, y = struct.unpack('>I4', a, at), (struct.unpack('>I4', b, at))
    if x ~= y then return x < y end
    at = at + 4
  end
  for i = at, last do
    local x, y = string.byte(a, i), string.byte(b, i)
    if x ~= y then return x < y end
  end
  return #a < #b
end

-- Counts the entries of a sorted set up to and including (score, member),
-- which need not be one of them.
local function countThrough(key, score, member)
  local low, high = call('ZCOUNT', key, '-inf', '(' .. score), call('ZCOUNT', key, '-inf', score)
  while low < high do
    local middle = math.floor((low + high) / 2)
    if before(member, call('ZRANGE', key, middle, middle)[1]) then
      high = middle
    else
      low = middle + 1
    end
  end
  return low
end

