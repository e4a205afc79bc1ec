-- What write.lua and claim.lua share. codec.go describes the bytes of a job.
local jobsKey, shelvesKey = prefix .. 'jobs', prefix .. 'shelves'
local shelfPrefix, rankPrefix = prefix .. 'shelf:', prefix .. 'rank:'
local RANKED, ENQUEUED, RUNNING = '@', 'A', 'B'
local HEAD = 45    -- the bytes of a job that a claim replaces
local CHUNK = 1000 -- unpack takes about 8,000 values
local left = {}    -- the shelves that lost jobs, and may be empty now

