-- This file claims jobs. A reader walks the Enqueued jobs of one shelf in the order of claiming.
local decode, encode = struct.unpack, struct.pack

local function advance(reader, share, wanted)
  local page, at = reader.page, reader.at
  if at >= #page then
    if reader.ended then return false end
    local size = math.min(reader.taken + share, wanted)
    page, at = call('ZRANGE', reader.key, digits(reader.taken), digits(reader.taken + size - 1), 'WITHSCORES'), 0
    reader.page, reader.ended = page, #page < 2 * size
    if #page == 0 then return false end
  end
  local id, score = page[at + 1], page[at + 2]
  reader.at = at + 2
  if reader.ranked then
    reader.rank, reader.changed, id = tonumber(score), decode('>I8', id), sub(id, 9)
  elseif score ~= reader.score then
    reader.score, reader.changed = score, tonumber(score)
  end
  reader.id, reader.idStart = id, nil
  return true
end

local function sooner(a, b)
  if a.rank ~= b.rank then return a.rank < b.rank end
  if a.changed ~= b.changed then return a.changed < b.changed end
  -- Jobs inserted together tie, so their IDs are decoded once, into numbers.
  if not a.idStart then a.idStart, a.idMiddle, a.idEnd = decode('>I6I6I4', a.id) end
  if not b.idStart then b.idStart, b.idMiddle, b.idEnd = decode('>I6I6I4', b.id) end
  if a.idStart ~= b.idStart then return a.idStart < b.idStart end
  if a.idMiddle ~= b.idMiddle then return a.idMiddle < b.idMiddle end
  return a.idEnd < b.idEnd
end

local function sink(heap, at)
  while true do
    local child = 2 * at
    if heap[child + 1] and sooner(heap[child + 1], heap[child]) then child = child + 1 end
    if not heap[child] or not sooner(heap[child], heap[at]) then return end
    heap[at], heap[child] = heap[child], heap[at]
    at = child
  end
end

-- Returns the first IDs across shelves, and the readers, each with the IDs that it gave.
local function choose(shelves, wanted)
  if #shelves == 1 and sub(shelves[1], 1, 1) == ENQUEUED then
    local key = shelfPrefix .. shelves[1]
    local ids = call('ZRANGE', key, '0', digits(wanted - 1))
    return ids, { { shelf = shelves[1], key = key, ids = ids } }
  end
  local ids, readers, heap, share = {}, {}, {}, math.floor(wanted / #shelves) + 1
  for i, shelf in ipairs(shelves) do
    local ranked = sub(shelf, 1, 1) == RANKED
    local key = ranked and rankPrefix .. sub(shelf, 2) or shelfPrefix .. shelf
    readers[i] = { shelf = shelf, key = key, ranked = ranked, ids = {}, taken = 0, page = {}, at = 0, rank = 0 }
    if advance(readers[i], share, wanted) then heap[#heap + 1] = readers[i] end
  end
  for at = math.floor(#heap / 2), 1, -1 do sink(heap, at) end
  while heap[1] do
    local reader = heap[1]
    reader.taken = reader.taken + 1
    reader.ids[reader.taken], ids[#ids + 1] = reader.id, reader.id
    if #ids == wanted then break end
    if not advance(reader, share, wanted - #ids) then
      heap[1] = heap[#heap]
      heap[#heap] = nil
    end
    sink(heap, 1)
  end
  return ids, readers
end

-- Moves the jobs that a reader gave to the shelf of their new owner.
local function move(reader, stamp, now)
  local ids, entries = reader.ids, {}
  for i = 1, #ids do entries[2 * i - 1], entries[2 * i] = now, ids[i] end
  local running = sub(stamp, 1, 17) .. sub(reader.shelf, 2)
  if #ids < 20 then
    call('ZADD', shelfPrefix .. running, unpack(entries))
  else
    -- Redis keeps a small sorted set as a list, which is slow to add to, unless it has had a long member.
    local long = string.rep('-', 65)
    call('ZADD', shelfPrefix .. running, '0', long, unpack(entries))
    call('ZREM', shelfPrefix .. running, long)
  end
  call('ZADD', shelvesKey, '0', running)
  call('ZREMRANGEBYRANK', reader.key, '0', digits(#ids - 1))
  if reader.ranked then call('ZREM', shelfPrefix .. reader.shelf, unpack(ids)) end
  left[reader.shelf] = true
end

-- Claims from the lanes in ARGV[first..last], and appends to allIDs and allJobs.
local function claim(first, last, wanted, stamp, now, allIDs, allJobs)
  local shelves = {}
  for from = first, last, CHUNK do
    local names = {}
    for i = from, math.min(from + CHUNK - 1, last) do
      names[#names + 1] = ENQUEUED .. ARGV[i]
      names[#names + 1] = RANKED .. ARGV[i]
    end
    for i, listed in ipairs(call('ZMSCORE', shelvesKey, unpack(names))) do
      if listed then shelves[#shelves + 1] = names[i] end
    end
  end

  local lastCounters, head
  while wanted > 0 and shelves[1] do
    local asked = math.min(wanted, CHUNK)
    local ids, readers = choose(shelves, asked)
    for _, reader in ipairs(readers) do
      if #reader.ids > 0 then
        move(reader, stamp, now)
      elseif not reader.id then
        left[reader.shelf] = true -- It was emptied just now, or by hand.
      end
    end
    if #ids == 0 then return end
    local jobs, pairsToSet, offset = call('HMGET', jobsKey, unpack(ids)), {}, #allIDs
    for i = 1, #ids do
      local id, job = ids[i], jobs[i]
      if job and #job > HEAD then
        local counters = sub(job, 1, 16)
        if counters ~= lastCounters then
          local version, claims = decode('<dd', counters)
          lastCounters, head = counters, encode('<dd', version + 1, claims + 1) .. stamp
        end
        job = head .. sub(job, HEAD + 1)
      else
        job = stamp -- Go will find that it is damaged.
      end
      pairsToSet[2 * i - 1], pairsToSet[2 * i] = id, job
      allIDs[offset + i], allJobs[offset + i] = id, job
    end
    call('HSET', jobsKey, unpack(pairsToSet))
    if #ids < asked then return end
    wanted = wanted - asked
  end
end

