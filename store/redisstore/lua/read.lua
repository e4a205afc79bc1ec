-- The last of ARGV chooses one of these reads. Each returns a list of lists of strings.
-- They are scripts so that a Cluster client sends them to the primary.
local name = table.remove(ARGV)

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
    if before(member, call('ZRANGE', key, digits(middle), digits(middle))[1]) then
      high = middle
    else
      low = middle + 1
    end
  end
  return low
end

local function records(keys)
  return { keys, fetch(prefix .. 'records:heads', keys, #keys), fetch(prefix .. 'records:values', keys, #keys) }
end

-- Returns the jobs of the IDs in ARGV, or as many as fit. A job of which only the
-- arguments are left is an empty string.
local function jobs()
  local found = fetch(prefix .. 'jobs', ARGV, #ARGV)
  for i = 1, #found do
    if not found[i] and call('HEXISTS', prefix .. 'args', ARGV[i]) == 1 then found[i] = '' end
  end
  return found
end

if name == 'jobs' then
  return { jobs() }

elseif name == 'jobs with args' then
  local found = jobs()
  return { found, fetch(prefix .. 'args', ARGV, #found) }

elseif name == 'range' then -- It takes a key, two bounds, a limit and perhaps REV.
  return { call('ZRANGE', ARGV[1], ARGV[2], ARGV[3], 'BYLEX', 'LIMIT', '0', ARGV[4], unpack(ARGV, 5)) }

elseif name == 'shelf sizes' then
  local shelves, sizes = call('ZRANGE', prefix .. 'shelves', '0', '-1'), {}
  for i, shelf in ipairs(shelves) do sizes[i] = digits(call('ZCARD', prefix .. 'shelf:' .. shelf)) end
  return { shelves, sizes }

elseif name == 'scores' then -- It takes pairs of a key and a member.
  local scores = {}
  for i = 1, #ARGV, 2 do scores[#scores + 1] = call('ZSCORE', ARGV[i], ARGV[i + 1]) end
  return { scores }

elseif name == 'pages' then -- It takes a direction, a limit, the score and member to start after, the last score and keys.
  local limit, score, member, bound, pages = tonumber(ARGV[2]), ARGV[3], ARGV[4], ARGV[5], {}
  for i = 6, #ARGV do
    local key, first, last = ARGV[i], nil, nil
    if ARGV[1] == 'up' then
      first = countThrough(key, score, member)
      last = math.min(first + limit, call('ZCOUNT', key, '-inf', bound)) - 1
    else
      last = countThrough(key, score, member) - 1
      if tonumber(call('ZSCORE', key, member)) == tonumber(score) then last = last - 1 end
      first = math.max(last - limit + 1, call('ZCOUNT', key, '-inf', '(' .. bound))
    end
    pages[i - 5] = first <= last and call('ZRANGE', key, digits(first), digits(last), 'WITHSCORES') or {}
  end
  return pages

elseif name == 'records' then -- It takes keys.
  return records(ARGV)

elseif name == 'scan' then -- It takes two bounds and a limit.
  return records(call('ZRANGE', prefix .. 'records:keys', ARGV[1], ARGV[2], 'BYLEX', 'LIMIT', '0', ARGV[3]))

elseif name == 'due' then -- It takes the due time and key to start after, the last due time and a limit.
  local key = prefix .. 'records:due'
  local first = countThrough(key, ARGV[1], ARGV[2])
  local last = math.min(first + tonumber(ARGV[4]), call('ZCOUNT', key, '-inf', ARGV[3])) - 1
  return records(first <= last and call('ZRANGE', key, digits(first), digits(last)) or {})

elseif name == 'time' then
  return { call('TIME') }

elseif name == 'format' then
  return { call('HMGET', formatKey, 'version', 'oldest') }

elseif name == 'info' then
  return { { call('INFO', 'memory', 'persistence', 'replication') } }
end
