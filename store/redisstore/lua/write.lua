-- Runs the program that program.go lays out in ARGV. Redis cannot undo a script,
-- so this one checks everything before it writes anything.
local at = 0
local function word()
  at = at + 1
  return ARGV[at]
end
local function number() return tonumber(word()) end

-- Returns where the next counted list lies in ARGV.
local function list()
  local count = number()
  at = at + count
  return at - count + 1, at
end

local format, oldest = word(), call('HGET', formatKey, 'oldest')
if oldest and tonumber(oldest) > tonumber(format) then return redis.error_reply('ERRANDFORMAT ' .. oldest) end

local function expect(key, wanted)
  local found = call('TYPE', key).ok
  if found ~= wanted and found ~= 'none' then
    return redis.error_reply('WRONGTYPE ' .. key .. ' holds a ' .. found .. ', which errand did not write; delete it')
  end
end

-- First the guards are checked. Those with a lane are for jobs that leave their shelves.
local stale, leaving = {}, {}
for _ = 1, number() do
  local key, lane, versions = word(), word(), word()
  local first, last = list()
  local values, codeAndOwner, group = call('HMGET', key, unpack(ARGV, first, last)), nil, nil
  for i = 1, #values do
    local value, version = values[i], sub(versions, 8 * i - 7, 8 * i)
    if version ~= (value and sub(value, 1, 8) or '\0\0\0\0\0\0\0\0') then
      stale[#stale + 1] = ARGV[first + i - 1] .. version
    elseif value and lane ~= '' then
      local its = sub(value, 17, 33)
      if its ~= codeAndOwner then
        local state = sub(its, 1, 1)
        codeAndOwner, group = its, { state = state, lane = lane, shelf = (state == RUNNING and its or state) .. lane, ids = {} }
        if state == RANKED then group.ranks = {} end
        leaving[#leaving + 1] = group
      end
      local ids, id = group.ids, ARGV[first + i - 1]
      ids[#ids + 1] = id
      if group.ranks then group.ranks[#ids] = sub(value, 34, 41) .. id end
    end
  end
end
if #stale > 0 then return { stale } end

local firstPrefix, lastPrefix = list()
local commands = {}
for i = 1, number() do
  local keyType = word()
  local first, last = list()
  local wrong = expect(ARGV[first + 1], keyType)
  if wrong then return wrong end
  commands[2 * i - 1], commands[2 * i] = first, last
end
for _, group in ipairs(leaving) do
  local wrong = not left[group.shelf] and expect(shelfPrefix .. group.shelf, 'zset')
  if wrong then return wrong end
  left[group.shelf] = true
end

-- Now the writes begin. A Redis that restarted empty gets its format back.
if not oldest then call('HSET', formatKey, 'version', format, 'oldest', format) end

for _, group in ipairs(leaving) do
  call('ZREM', shelfPrefix .. group.shelf, unpack(group.ids))
  if group.ranks then
    call('ZREM', rankPrefix .. group.lane, unpack(group.ranks))
  elseif group.state ~= ENQUEUED and group.state ~= RUNNING then
    call('ZREM', prefix .. 'due', unpack(group.ids))
  end
end

for i = firstPrefix, lastPrefix, 2 do
  repeat
    local keys = call('ZRANGE', prefix .. 'records:keys', ARGV[i], ARGV[i + 1], 'BYLEX', 'LIMIT', '0', CHUNK)
    if #keys > 0 then
      call('HDEL', prefix .. 'records:heads', unpack(keys))
      call('HDEL', prefix .. 'records:values', unpack(keys))
      call('ZREM', prefix .. 'records:due', unpack(keys))
      call('ZREM', prefix .. 'records:keys', unpack(keys))
    end
  until #keys < CHUNK
end

for i = 1, #commands, 2 do call(unpack(ARGV, commands[i], commands[i + 1])) end

local ids, jobs, wants = {}, {}, number()
if wants > 0 then
  local stamp, now = word(), word()
  for _ = 1, wants do
    local wanted = number()
    local first, last = list()
    claim(first, last, wanted, stamp, now, ids, jobs)
  end
end

for shelf in pairs(left) do
  if call('EXISTS', shelfPrefix .. shelf) == 0 then call('ZREM', shelvesKey, shelf) end
end
if #ids == 0 then return stale end
return { stale, ids, jobs, fetch(prefix .. 'args', ids, #ids) }
