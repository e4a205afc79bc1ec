-- ARGV: a job's ID, its damaged bytes, an index and its member there, and a
-- stand-in for the job, or an empty string to drop the member instead.
local id, damaged, index, member, standIn = unpack(ARGV)
if (call('HGET', prefix .. 'jobs', id) or '') ~= damaged then return {} end
if standIn == '' then
  call('ZREM', index, member)
elseif call('ZSCORE', index, member) then
  call('HSET', prefix .. 'jobs', id, standIn)
end
return {}
