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
	keys     *keys
	guards   map[guardGroup]*guards
	prefixes []any
	commands []command // They are in the order of their first use.
	args     map[command]*[]any
	shelves  map[shelf]string // These are the keys of the shelves that gain jobs.
}

// guardGroup is a hash, and the lane of jobs that leave their shelves, if they do.
type guardGroup struct {
	key  string
	lane store.Lane
}

// guards are fields of a hash, and the eight bytes that each value must start with.
type guards struct {
	fields   []any
	versions []byte
}

// command is a write to one key. Since a change names each job and record only
// once, the order of commands does not matter.
type command struct{ name, key string }

func (s *Store) newProgram() *program {
	return &program{keys: &s.keys, guards: map[guardGroup]*guards{}, args: map[command]*[]any{}, shelves: map[shelf]string{}}
}

func (p *program) guard(group guardGroup, field any, version []byte) {
	g := p.guards[group]
	if g == nil {
		g = new(guards)
		p.guards[group] = g
	}
	g.fields, g.versions = append(g.fields, field), append(g.versions, version...)
}

// add gives a command more arguments, so that one command serves many jobs.
func (p *program) add(name, key string, args ...any) {
	c := command{name, key}
	list := p.args[c]
	if list == nil {
		list = new([]any)
		p.args[c], p.commands = list, append(p.commands, c)
	}
	*list = append(*list, args...)
}

// guardJob returns the job's ID as an argument. If a lane is given, the script
// also takes the job out of the indexes that its stored state put it in.
func (p *program) guardJob(job *store.Job, leaving store.Lane) (id any) {
	id = job.ID[:]
	p.guard(guardGroup{p.keys.jobs, leaving}, id, appendCounter(make([]byte, 0, 8), job.Version))
	return id
}

func (p *program) checkJob(job *store.Job) { p.guardJob(job, store.Lane{}) }

func (p *program) putJob(job *store.Job) {
	id, s := p.guardJob(job, job.Lane), shelfOf(job)
	usualSize := headerSize + 24 + len(job.Queue) + len(job.Kind) + len(job.Meta)
	p.add("HSET", p.keys.jobs, id, appendJob(make([]byte, 0, usualSize), job, job.Version+1, s.code))
	if job.Args != nil {
		p.add("HSET", p.keys.args, id, job.Args)
	}
	shelfKey, listed := p.shelves[s]
	if !listed {
		shelfKey = p.keys.shelf(s)
		p.shelves[s] = shelfKey
		p.add("ZADD", p.keys.shelves, "0", s.name())
	}
	p.add("ZADD", shelfKey, int64(job.Changed), id)
	if s.code == ranked {
		p.add("ZADD", p.keys.rank(job.Lane), -int64(job.Priority), rankMember(job.Changed, job.ID))
	}
	if job.Due != 0 {
		p.add("ZADD", p.keys.due, int64(job.Due), id)
	}
	if job.Version == 0 {
		for _, label := range job.Labels {
			p.add("ZADD", p.keys.labels, "0", labelMember(label, job.ID))
		}
	}
}

func (p *program) deleteJob(job *store.Job) {
	id := p.guardJob(job, job.Lane)
	p.add("HDEL", p.keys.jobs, id)
	p.add("HDEL", p.keys.args, id)
	for _, label := range job.Labels {
		p.add("ZREM", p.keys.labels, labelMember(label, job.ID))
	}
}

func (p *program) checkRecord(r *store.Record) {
	p.guard(guardGroup{key: p.keys.recordHeaders}, r.Key, appendRecordVersion(nil, r.Version))
}

func (p *program) putRecord(r *store.Record) {
	p.checkRecord(r)
	// A counter would repeat itself after a failover that lost its last steps.
	version := 1 + rand.Int64N(math.MaxInt64)
	p.add("HSET", p.keys.recordHeaders, r.Key, appendTime(appendRecordVersion(nil, version), r.Due))
	p.add("HSET", p.keys.recordValues, r.Key, r.Value)
	// The key is added even if the record exists, since a prefix may remove it first.
	p.add("ZADD", p.keys.recordKeys, "0", r.Key)
	if r.Due > 0 {
		p.add("ZADD", p.keys.recordsDue, int64(r.Due), r.Key)
	} else if r.Version != 0 {
		p.add("ZREM", p.keys.recordsDue, r.Key)
	}
}

func (p *program) deleteRecord(r *store.Record) {
	p.checkRecord(r)
	p.add("HDEL", p.keys.recordHeaders, r.Key)
	p.add("HDEL", p.keys.recordValues, r.Key)
	p.add("ZREM", p.keys.recordKeys, r.Key)
	p.add("ZREM", p.keys.recordsDue, r.Key)
}

var keyTypes = map[string]string{"HSET": "hash", "HDEL": "hash", "ZADD": "zset", "ZREM": "zset"}

// appendTo lays the program out as ARGV: the format, guards, prefixes, commands
// and the claims of x. Each list follows its length.
func (p *program) appendTo(call []any, x *store.Exchange) []any {
	var checks, writes [][]any // Each item is a pair of its header and its list.
	for group, g := range p.guards {
		lane, versions := "", g.versions
		if group.lane != (store.Lane{}) {
			lane = laneName(group.lane)
		}
		for fields := range slices.Chunk(g.fields, 2*chunk) {
			checks = append(checks, []any{group.key, lane, versions[:8*len(fields)], len(fields)}, fields)
			versions = versions[8*len(fields):]
		}
	}
	for _, c := range p.commands {
		for args := range slices.Chunk(*p.args[c], 4*chunk) {
			writes = append(writes, []any{keyTypes[c.name], 2 + len(args), c.name, c.key}, args)
		}
	}
	parts := append([][]any{call, {format, len(checks) / 2}}, checks...)
	parts = append(append(parts, []any{len(p.prefixes)}, p.prefixes, []any{len(writes) / 2}), writes...)
	return slices.Concat(append(parts, wantArgs(x))...)
}

func wantArgs(x *store.Exchange) []any {
	if x == nil || len(x.Want) == 0 {
		return []any{0}
	}
	args := []any{len(x.Want), appendStamp(nil, codeOf(store.Running), x.Owner, x.Now), int64(x.Now)}
	for _, want := range x.Want {
		kinds := slices.Compact(slices.Sorted(slices.Values(want.Kinds)))
		args = append(args, want.N, len(kinds))
		for _, kind := range kinds {
			args = append(args, laneName(store.Lane{Queue: want.Queue, Kind: kind}))
		}
	}
	return args
}
