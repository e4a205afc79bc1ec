-- Shelves the jobs that wait in the inbox; inbox.go describes an entry. One that
-- is already stored is a write that arrived late, and is dropped.
while true do
  local entries = call('LRANGE', inboxKey, '0', '999')
  if #entries == 0 then break end
  local ids, parts = {}, {}
  for _, entry in ipairs(entries) do
    local ok, id, shelf, score, job, args = pcall(struct.unpack, '>c16I2c0I2c0I2c0I2c0', entry)
    if ok then
      local n = #ids + 1
      ids[n], parts[4 * n - 3], parts[4 * n - 2], parts[4 * n - 1], parts[4 * n] = id, shelf, score, job, args
    end
  end
  local jobs, args, shelves, n = {}, {}, {}, 0
  for i, stored in ipairs(ids[1] and call('HMGET', prefix .. 'jobs', unpack(ids)) or {}) do
    if not stored then
      local id, shelf = ids[i], shelves[parts[4 * i - 3]]
      if not shelf then
        shelf = {}
        shelves[parts[4 * i - 3]] = shelf
      end
      local at = #shelf
      shelf[at + 1], shelf[at + 2] = parts[4 * i - 2], id
      jobs[n + 1], jobs[n + 2], args[n + 1], args[n + 2], n = id, parts[4 * i - 1], id, parts[4 * i], n + 2
    end
  end
  -- The jobs come last, so that after an error midway all of this is done again.
  for name, shelf in pairs(shelves) do
    call('ZADD', prefix .. 'shelf:' .. name, unpack(shelf))
    call('ZADD', prefix .. 'shelves', '0', name)
  end
  if n > 0 then
    call('HSET', prefix .. 'args', unpack(args))
    call('HSET', prefix .. 'jobs', unpack(jobs))
  end
  call('LTRIM', inboxKey, digits(#entries), '-1')
  if #entries < 1000 then break end
end

