-- A script that may not write cannot shelve the inbox, and so cannot see its jobs.
if call('EXISTS', inboxKey) == 1 then return redis.error_reply('ERRANDINBOX is not empty') end

