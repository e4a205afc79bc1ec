-- write.lua and claim.lua share these names. codec.go describes the bytes of a job.
local jobsKey, shelvesKey = prefix .. 'jobs', prefix .. 'shelves'
local shelfPrefix, rankPrefix = prefix .. 'shelf:', prefix .. 'rank:'
local RANKED, ENQUEUED, RUNNING = '@', 'A', 'B'
local HEAD = 45    -- A claim replaces this many bytes at the start of a job.
local CHUNK = 1000 -- unpack takes about 8,000 values.
local left = {}    -- These shelves lost jobs, and may be empty now.

