package lifecycle

import (
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/errand/errand/store"
)

// The rules of moving to another store: what goes, and in what form. Package
// transfer does the moving.

const (
	// ImportingKey holds the progress of an import, and keeps servers out meanwhile.
	ImportingKey = "import/progress"
	// ImportedKey names the export that was imported last.
	ImportedKey = "import/done"
)

// failIfImporting refuses the use of a store that holds only part of an export.
func (tx *txn) failIfImporting() {
	if tx.record(ImportingKey).exists {
		tx.fail(Refuse(ErrState, "an import into this store has not finished; wait for it, or run errand import again with the same export"))
	}
}

// CheckImported returns the refusal that a server would get from an unfinished import.
func (e *Engine) CheckImported(ctx context.Context) error {
	tx := e.reading(ctx)
	tx.failIfImporting()
	return tx.err
}

// Fate is what a move does with a record.
type Fate uint8

// The fates.
const (
	Moves    Fate = iota // it goes, and the target must not have its own
	Replaces             // it goes over the one that a program writes just by starting
	WithJobs             // it goes if the jobs that its key names do
	Stays                // it is about the processes of its own store
)

// fates has every class of record, by its key or the start of its keys. A *
// stands for a job's ID. Scripts' and leases' are spelt out: those packages lie above this one.
var fates = map[string]Fate{
	"job/*/child/": WithJobs, "job/*/log/": WithJobs, "job/*/step/": WithJobs, loggedPrefix: WithJobs,

	idempotencyPrefix: Moves, uniquePrefix: Moves, debouncePrefix: Moves,
	limitPrefix: Moves, ratePrefix: Moves, "line/": Moves,
	followUpPrefix: Moves, stagePrefix: Moves, "staged/": Moves,
	schedulePrefix: Moves, pausedQueuesKey: Moves, logSizeKey: Moves,
	"script/def/": Moves, "script/bundle/": Moves, "script/upload/": Moves, "script/log/": Moves, "script/kudu/hooks": Moves,

	kindPrefix: Replaces, retentionPrefix: Replaces, alertsKey: Replaces, pausePrefix: Replaces, statsPrefix: Replaces,
	skippingPrefix: Replaces, hourlyRunsPrefix: Replaces, dailyRunsPrefix: Replaces,
	"script/site": Replaces, "script/revision": Replaces,

	serversKey: Stays, serverPrefix: Stays, PulsePrefix: Stays, lostPrefix: Stays, clockKey: Stays, "lease/": Stays,
	ExpiringPrefix + "script/server/": Stays, "import/": Stays,
	logFreedKey: Stays, // the size that moves is counted afresh
}

// ClassOf returns the class of a record, and its fate. One that only a later
// version knows has no class, and moves.
func ClassOf(key string) (class string, fate Fate) {
	if _, rest, ok := cutJob(key); ok {
		key = "job/*/" + rest
	}
	for end := 1; end <= len(key); end++ {
		if end < len(key) && key[end-1] != '/' {
			continue
		}
		if fate, ok := fates[key[:end]]; ok {
			return key[:end], fate
		}
	}
	return "", Moves
}

// cutJob splits a key that starts with a jobPrefix.
func cutJob(key string) (job store.ID, rest string, ok bool) {
	n := len(jobPrefix(none))
	if len(key) < n || !strings.HasPrefix(key, "job/") {
		return none, "", false
	}
	return idAtEnd(key[:n-1]), key[n:], true
}

// jobsInKey returns the jobs without which a record has no use.
func jobsInKey(key string) []store.ID {
	if _, fate := ClassOf(key); fate != WithJobs {
		return nil
	}
	switch job, _, ok := cutJob(key); {
	case !ok:
		return []store.ID{idAtEnd(key)}
	case strings.HasPrefix(key, edgePrefix(job)):
		return []store.ID{job, idAtEnd(key)}
	default:
		return []store.ID{job}
	}
}

// HidesParents reports whether a job has parents that know nothing of it yet, so
// that a Selection would leave them behind. If it turns out to repeat a job, that
// one becomes the parent of its children.
func HidesParents(stored store.Job) bool {
	if stored.State != Awaiting || stored.Due == 0 {
		return false
	}
	j := Load(stored)
	defer Recycle(j)
	return j.Unresolved && (len(j.Parents) > 0 || j.HasChildren)
}

// HidesJobs reports whether a record holds drafts, for which the same may be true.
func HidesJobs(r store.Record) bool { return strings.HasPrefix(r.Key, stagePrefix) }

// A Selection picks what a move takes from a store that stands still: all that
// would outlast a sweep of any age. It is given every job and then every record, a
// page at a time, and remembers no more than a page.
type Selection struct {
	all      bool
	needs    needs
	logBytes int64
}

// Select returns a selection, which with all leaves no job behind.
func (e *Engine) Select(ctx context.Context, all bool) *Selection {
	return &Selection{all: all, needs: needs{
		tx: e.reading(ctx), known: map[store.ID]bool{}, newest: map[series][]store.ID{},
	}}
}

// turnPage forgets all but the answers that the last page used, since the pages
// of a large batch or of one parent's edges come together.
func (s *Selection) turnPage() *txn {
	tx := s.needs.tx
	maps.DeleteFunc(s.needs.known, func(id store.ID, _ bool) bool { return tx.jobs[id] == nil })
	tx.jobs, tx.records = map[store.ID]*Job{}, map[string]*record{}
	return tx
}

func (s *Selection) takes(j *Job) bool {
	return j != nil && (s.all || mayRun(j) || j.kept || j.Spreading || s.needs.needed(j))
}

// Jobs returns those of a page that go. It reuses the page.
func (s *Selection) Jobs(page []store.Job) ([]store.Job, error) {
	tx, taken := s.turnPage(), page[:0]
	var j Job
	for _, stored := range page {
		j.Load(stored)
		if !s.takes(&j) {
			continue
		}
		s.logBytes += j.log.stored()
		// No store takes a job without these. It is as damaged as before.
		if len(stored.Meta) == 0 || len(stored.Args) == 0 {
			stored.Meta = []byte{0}
		}
		if len(stored.Args) == 0 {
			stored.Args = []byte("null")
		}
		taken = append(taken, stored)
	}
	return taken, tx.err
}

// Records returns those of a page that go, as another store needs them. It reuses the page.
func (s *Selection) Records(page []store.Record) ([]store.Record, error) {
	tx, taken := s.turnPage(), page[:0]
	var jobs []store.ID
	for _, r := range page {
		jobs = append(jobs, jobsInKey(r.Key)...)
	}
	tx.loadJobs(jobs...)
	left := func(id store.ID) bool { return !s.takes(tx.peek(id)) }
	for _, r := range page {
		switch class, fate := ClassOf(r.Key); {
		case fate == Stays, slices.ContainsFunc(jobsInKey(r.Key), left), class == logSizeKey && s.logBytes == 0:
			continue
		case class == logSizeKey:
			r.Value = binary.AppendVarint(nil, s.logBytes)
		case class == followUpPrefix:
			r.Value = []byte("{}") // it starts again, since a cursor is good only in its own store
		}
		taken = append(taken, r)
	}
	return taken, tx.err
}

// BeginImport stores the first progress of an import, unless one has begun, or has
// ended since ImportedKey had the given version. It refuses a store with a live server,
// and unregisters the others, so that one that was only frozen has to register again.
func (e *Engine) BeginImport(ctx context.Context, progress []byte, imported int64) error {
	return e.update(ctx, func(tx *txn) error {
		if tx.record(ImportedKey).Version != imported {
			return nil
		}
		if r := tx.record(ImportingKey); !r.exists {
			r.put(progress, 0)
		}
		tx.record(serversKey).put(nil, 0)
		tx.deletePrefix(serverPrefix, false)
		tx.deletePrefix(PulsePrefix, false)
		return tx.checkNoServer()
	})
}

// CheckStill refuses a store that a server or an import is changing.
func (e *Engine) CheckStill(ctx context.Context) error {
	return e.update(ctx, func(tx *txn) error {
		tx.failIfImporting()
		return tx.checkNoServer()
	})
}

func (tx *txn) checkNoServer() error {
	for _, r := range tx.scanAll(PulsePrefix) {
		if p, _ := decodeSound[Pulse](r.Value); p.Age(tx.now) < p.Lease {
			return Refuse(ErrState, "a server is running on this store; stop all that errand servers lists. One that was killed, or that a backup still lists, counts until its lease of %s is over", p.Lease)
		}
	}
	return nil
}
