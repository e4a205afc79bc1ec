package redisstore

import (
	"context"
	"encoding/binary"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/errand/errand/store"
)

// A lone small job is pushed onto a list, the inbox, since one plain command is
// the cheapest round trip that Redis has. Every script shelves the inbox before it
// looks at anything, so the job is as good as stored.
const (
	// maxInboxJob is the most bytes of arguments and details that go that way.
	maxInboxJob = 2 << 10
	// shelveEvery keeps the inbox short while nothing else runs a script.
	shelveEvery = 128
)

// fitsInbox reports whether a job is small, and in no index but its shelf.
func fitsInbox(job *store.Job) bool {
	return len(job.Args)+len(job.Meta) <= maxInboxJob && len(job.Labels) == 0 && job.Due == 0 && shelfOf(job).place != ranked
}

// inboxEntry is the ID and then, each after its length, the shelf, the score,
// the job and its arguments.
func inboxEntry(job *store.Job) []byte {
	s := shelfOf(job)
	entry := append(make([]byte, 0, 128+2*(len(job.Queue)+len(job.Kind))+len(job.Args)+len(job.Meta)), job.ID[:]...)
	field := func(add func([]byte) []byte) {
		at := len(entry)
		entry = add(append(entry, 0, 0))
		binary.BigEndian.PutUint16(entry[at:], uint16(len(entry)-at-2))
	}
	field(func(b []byte) []byte { return append(b, s.name()...) })
	field(func(b []byte) []byte { return strconv.AppendInt(b, int64(job.Changed), 10) })
	field(func(b []byte) []byte { return appendJob(b, job, 1, s.place) })
	field(func(b []byte) []byte { return append(b, job.Args...) })
	return entry
}

func (s *Store) push(ctx context.Context, job *store.Job) error {
	if s.closed.Load() {
		return errClosed
	}
	end := lastArg{data: inboxEntry(job)}
	cmd := redis.NewCmd(ctx, "rpush", s.keys.inbox, &end)
	if err := s.client.Process(ctx, sentOnce{cmd}); err != nil {
		s.probeAfter(err)
		return s.explain(end.outcome(err, isAnswer(err)))
	}
	if length, _ := cmd.Int64(); length%shelveEvery == 0 {
		_, _ = s.execute(ctx, writeScript, s.newProgram(0), nil) // failing that, the next script does it
	}
	return nil
}
