package redisstore

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/errand/errand/store"
)

// program is a write, worked out in Go as far as it can be, since Lua is slow
// and blocks Redis. lua/write.lua runs it.
type program struct {
	keys *keys
	size int    // how many jobs are expected
	room []byte // encoded jobs share it, to save allocations

	leaving                     map[store.Lane]*guard
	checkedJobs, checkedRecords guard
	prefixes                    []any

	jobs, args, due, labels []any
	entering                map[shelf]*[]any
	ranks                   map[store.Lane][]any
	deletedJobs, oldLabels  []any

	heads, values, recordKeys, recordsDue []any
	deletedRecords, undueRecords          []any
}

// guard is fields of a hash, and the eight bytes that each value must start with.
type guard struct {
	fields   []any
	versions []byte
}

func (s *Store) newProgram(jobs int) *program {
	return &program{keys: &s.keys, size: jobs}
}

func (g *guard) addJob(id any, version int64) {
	g.fields, g.versions = append(g.fields, id), appendCounter(g.versions, version)
}

func (p *program) checkJob(job *store.Job) { p.checkedJobs.addJob(job.ID[:], job.Version) }

// leave guards a job and takes it out of the indexes that its state put it in.
func (p *program) leave(job *store.Job, id any) {
	if p.leaving == nil {
		p.leaving = map[store.Lane]*guard{}
	}
	g := p.leaving[job.Lane]
	if g == nil {
		g = new(guard)
		if len(p.leaving) == 0 {
			g.fields, g.versions = make([]any, 0, p.size), make([]byte, 0, 8*p.size)
		}
		p.leaving[job.Lane] = g
	}
	g.addJob(id, job.Version)
}

func (p *program) putJob(job *store.Job) {
	var id any = job.ID[:]
	p.leave(job, id)
	p.enter(job, id, job.Version)
}

// enter stores a job in place of the given version, and indexes it.
func (p *program) enter(job *store.Job, id any, version int64) {
	s := shelfOf(job)
	p.jobs = append(p.roomy(p.jobs), id, p.encode(job, version+1, s.place))
	if job.Args != nil {
		p.args = append(p.roomy(p.args), id, job.Args)
	}
	entries := p.entering[s]
	if entries == nil {
		entries = new([]any)
		if p.entering == nil {
			p.entering, *entries = map[shelf]*[]any{}, p.roomy(nil)
		}
		p.entering[s] = entries
	}
	*entries = append(*entries, int64(job.Changed), id)

	if s.place == ranked {
		if p.ranks == nil {
			p.ranks = map[store.Lane][]any{}
		}
		p.ranks[job.Lane] = append(p.ranks[job.Lane], -int64(job.Priority), rankMember(job.Changed, job.ID))
	}
	if job.Due != 0 {
		p.due = append(p.due, int64(job.Due), id)
	}
	if version == 0 {
		for _, label := range job.Labels {
			p.labels = append(p.labels, "0", labelMember(label, job.ID))
		}
	}
}

// roomy gives a list, on its first use, room for a pair from each job.
func (p *program) roomy(list []any) []any {
	if list == nil {
		return make([]any, 0, 2*p.size)
	}
	return list
}

func (p *program) encode(job *store.Job, version int64, at place) []byte {
	usual := headSize + 24 + len(job.Queue) + len(job.Kind) + len(job.Meta)
	if cap(p.room) < usual {
		p.room = make([]byte, 0, max(usual, min(usual*p.size, 32<<10)))
	}
	encoded := appendJob(p.room, job, version, at)
	p.room = encoded[len(encoded):]
	return encoded
}

func (p *program) deleteJob(job *store.Job) {
	var id any = job.ID[:]
	p.leave(job, id)
	p.deletedJobs = append(p.deletedJobs, id)
	for _, label := range job.Labels {
		p.oldLabels = append(p.oldLabels, labelMember(label, job.ID))
	}
}

func (p *program) checkRecord(r *store.Record) (key any) {
	key = r.Key
	g := &p.checkedRecords
	g.fields, g.versions = append(g.fields, key), appendRecordVersion(g.versions, r.Version)
	return key
}

func (p *program) putRecord(r *store.Record) {
	key := p.checkRecord(r)
	// A counter would repeat itself after a failover that lost its last steps.
	version := 1 + rand.Int64N(math.MaxInt64)
	head := appendTime(appendRecordVersion(make([]byte, 0, recordHeadSize), version), r.Due)
	p.heads = append(p.heads, key, head)
	p.values = append(p.values, key, r.Value)
	// Even if the record exists: one of the prefixes may remove it first.
	p.recordKeys = append(p.recordKeys, "0", key)
	if r.Due > 0 {
		p.recordsDue = append(p.recordsDue, int64(r.Due), key)
	} else if r.Version != 0 {
		p.undueRecords = append(p.undueRecords, key)
	}
}

func (p *program) deleteRecord(r *store.Record) {
	p.deletedRecords = append(p.deletedRecords, p.checkRecord(r))
}

func (p *program) deletePrefix(prefix string) {
	p.prefixes = append(p.prefixes, "["+prefix, "("+store.PrefixEnd(prefix))
}

// command is a write to one key.
type command struct {
	keyType, name, key string
	args               []any
}

func (p *program) commands() []command {
	k := p.keys
	commands := make([]command, 0, 4)
	add := func(keyType, name, key string, args []any) {
		for part := range slices.Chunk(args, 4*chunk) {
			commands = append(commands, command{keyType, name, key, part})
		}
	}
	add("hash", "HSET", k.jobs, p.jobs)
	add("hash", "HSET", k.args, p.args)
	var shelves []any
	for s, entries := range p.entering {
		add("zset", "ZADD", k.shelf(s), *entries)
		shelves = append(shelves, "0", s.name())
	}
	for lane, entries := range p.ranks {
		add("zset", "ZADD", k.rank(lane), entries)
	}
	add("zset", "ZADD", k.due, p.due)
	add("zset", "ZADD", k.labels, p.labels)

	add("hash", "HDEL", k.jobs, p.deletedJobs)
	add("hash", "HDEL", k.args, p.deletedJobs)
	add("zset", "ZREM", k.labels, p.oldLabels)

	add("hash", "HSET", k.recordHeads, p.heads)
	add("hash", "HSET", k.recordValues, p.values)
	add("zset", "ZADD", k.recordKeys, p.recordKeys)
	add("zset", "ZADD", k.recordsDue, p.recordsDue)
	add("zset", "ZREM", k.recordsDue, p.undueRecords)

	add("hash", "HDEL", k.recordHeads, p.deletedRecords)
	add("hash", "HDEL", k.recordValues, p.deletedRecords)
	add("zset", "ZREM", k.recordKeys, p.deletedRecords)
	add("zset", "ZREM", k.recordsDue, p.deletedRecords)

	add("zset", "ZADD", k.shelves, shelves)
	return commands
}

// appendTo lays the program out as ARGV: the format, guards, prefixes, commands
// and the claims of x. Each list follows its length.
func (p *program) appendTo(call []any, x *store.Exchange) []any {
	commands := p.commands()
	size := 32 + len(p.prefixes) + len(p.checkedJobs.fields) + len(p.checkedRecords.fields)
	for _, g := range p.leaving {
		size += 4 + len(g.fields)
	}
	for _, c := range commands {
		size += 4 + len(c.args)
	}
	call = append(slices.Grow(call, size), format)

	call = p.appendGuards(call)
	call = append(append(call, len(p.prefixes)), p.prefixes...)
	call = append(call, len(commands))
	for _, c := range commands {
		call = append(append(call, c.keyType, 2+len(c.args), c.name, c.key), c.args...)
	}
	return appendWants(call, x)
}

func (p *program) appendGuards(call []any) []any {
	countAt, count := len(call), 0
	call = append(call, nil)
	add := func(key, lane string, g *guard) {
		versions := g.versions
		for fields := range slices.Chunk(g.fields, 2*chunk) {
			call = append(append(call, key, lane, versions[:8*len(fields)], len(fields)), fields...)
			versions = versions[8*len(fields):]
			count++
		}
	}
	for lane, g := range p.leaving {
		add(p.keys.jobs, laneName(lane), g)
	}
	add(p.keys.jobs, "", &p.checkedJobs)
	add(p.keys.recordHeads, "", &p.checkedRecords)
	call[countAt] = count
	return call
}

func appendWants(call []any, x *store.Exchange) []any {
	if x == nil || len(x.Want) == 0 {
		return append(call, 0)
	}
	call = append(call, len(x.Want), appendStamp(nil, placeOf(store.Running), x.Owner, x.Now), int64(x.Now))
	for _, want := range x.Want {
		kinds := distinct(want.Kinds)
		call = append(call, want.N, len(kinds))
		for _, kind := range kinds {
			call = append(call, laneName(store.Lane{Queue: want.Queue, Kind: kind}))
		}
	}
	return call
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
