-- Replaces a damaged job with a stand-in, unless it has changed since it was read.
-- If the stand-in is empty, it drops the job's member of the index instead.
local id, damaged, index, member, standIn = unpack(ARGV)
if (call('HGET', prefix .. 'jobs', id) or '') ~= damaged then return {} end
if standIn == '' then
  call('ZREM', index, member)
elseif call('ZSCORE', index, member) then
  call('HSET', prefix .. 'jobs', id, standIn)
end
return {}
