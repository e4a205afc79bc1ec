package redisstore

import (
	"context"
	"encoding/binary"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/errand/errand/store"
)

// A few small jobs are pushed onto a list, the inbox, since one plain command is
// the cheapest round trip that Redis has. Every script shelves the inbox before it
// looks at anything, so the jobs are as good as stored.
const (
	// maxInboxJob is the most bytes of arguments and details that go that way.
	maxInboxJob = 2 << 10
	// maxInboxEntry is the most jobs in one entry.
	maxInboxEntry = 64
	// The inbox is shelved once it has this many entries, or once one process has
	// pushed this many jobs, even if nothing else runs a script.
	shelveEvery = 256
)

// fitInbox reports whether jobs are few and small, share their shelf and their
// Changed, and need no other index.
func fitInbox(jobs []store.Job) bool {
	for i := range jobs {
		job := &jobs[i]
		if len(job.Args)+len(job.Meta) > maxInboxJob || len(job.Labels) > 0 || job.Due != 0 ||
			job.Changed != jobs[0].Changed || shelfOf(job) != shelfOf(&jobs[0]) {
			return false
		}
	}
	return len(jobs) > 0 && len(jobs) <= maxInboxEntry && shelfOf(&jobs[0]).code != ranked
}

// inboxEntry encodes the shelf and the score, and then the ID, the stored form and
// the arguments of each job. Every field but an ID follows its length.
func inboxEntry(jobs []store.Job) []byte {
	first := &jobs[0]
	s := shelfOf(first)
	entry := make([]byte, 0, (len(jobs)+1)*(96+len(first.Queue)+len(first.Kind)+len(first.Args)+len(first.Meta)))
	field := func(add func([]byte) []byte) {
		at := len(entry)
		entry = add(append(entry, 0, 0))
		binary.BigEndian.PutUint16(entry[at:], uint16(len(entry)-at-2))
	}
	field(func(b []byte) []byte { return append(b, s.name()...) })
	field(func(b []byte) []byte { return strconv.AppendInt(b, int64(first.Changed), 10) })
	for i := range jobs {
		entry = append(entry, jobs[i].ID[:]...)
		field(func(b []byte) []byte { return appendJob(b, &jobs[i], 1, s.code) })
		field(func(b []byte) []byte { return append(b, jobs[i].Args...) })
	}
	return entry
}

func (s *Store) push(ctx context.Context, jobs []store.Job) error {
	end := lastArg{data: inboxEntry(jobs)}
	cmd := redis.NewCmd(ctx, "rpush", s.keys.inbox, &end)
	if err := s.send(ctx, sentOnce{cmd}, end.unsent); err != nil {
		return s.explain(end.outcome(err, isAnswer(err)))
	}
	n := int64(len(jobs))
	if entries, _ := cmd.Int64(); s.pushed.Add(n)%shelveEvery < n || entries >= shelveEvery {
		_, _ = s.execute(ctx, writeScript, s.newProgram(), nil) // If this fails, the next script shelves them.
	}
	return nil
}
