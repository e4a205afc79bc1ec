-- Shelves the jobs that wait in the inbox; inbox.go describes an entry. A job that
-- is already stored comes from a write that arrived late, and is dropped.
local function shelve(entries)
  local split, ids, jobs, args, shelves, n = struct.unpack, {}, {}, {}, {}, 0
  local function read(entry)
    local name, score, at = split('>I2c0I2c0', entry)
    if #score > 16 or not string.find(score, '^%d+$') then return end -- A bad score would fail the ZADD of every job.
    local shelf = shelves[name] or {}
    local size, length = #shelf, #entry
    while at <= length do
      local id, job, arguments
      id, job, arguments, at = split('>c16I2c0I2c0', entry, at)
      n, size = n + 1, size + 2
      ids[n], jobs[2 * n - 1], jobs[2 * n], args[2 * n - 1], args[2 * n] = id, id, job, id, arguments
      shelves[name], shelf[size - 1], shelf[size] = shelf, score, id
    end
  end
  for i = 1, #entries do pcall(read, entries[i]) end -- A damaged entry must not block the rest.
  if n == 0 then return end

  local late
  for i, stored in ipairs(call('HMGET', prefix .. 'jobs', unpack(ids))) do
    if stored then
      late = late or {}
      late[ids[i]] = true
    end
  end
  local function write(command, key, items, idAt)
    if late then
      local kept = {}
      for i = 0, #items - 2, 2 do
        if not late[items[i + idAt]] then kept[#kept + 1], kept[#kept + 2] = items[i + 1], items[i + 2] end
      end
      items = kept
    end
    return items[1] and call(command, key, unpack(items))
  end
  for name, shelf in pairs(shelves) do
    if write('ZADD', prefix .. 'shelf:' .. name, shelf, 2) then call('ZADD', prefix .. 'shelves', '0', name) end
  end
  -- The jobs come last, so that after an error midway all of this is done again.
  write('HSET', prefix .. 'args', args, 1)
  write('HSET', prefix .. 'jobs', jobs, 1)
end

repeat
  local entries = call('LRANGE', inboxKey, '0', '47') -- Each has up to 64 jobs, and unpack takes about 8,000 values.
  if entries[1] then
    shelve(entries)
    call('LTRIM', inboxKey, digits(#entries), '-1')
  end
until #entries < 48

