package schedule

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// A Declaration is the schedules that a server declares. Servers that run the same code
// have the same digest, and share one pass over the stored schedules, whose progress is
// in the store. The pass sets each schedule that no later server declares, and withdraws
// the program from each that none of its live servers does.
//
// It begins again only if the servers that bear on it change, or somebody else changes a
// declared schedule. So a server that joins its like reads no schedule.
//
// A Declaration is not safe for concurrent use.
type Declaration struct {
	Digest string

	program     string
	definitions []Definition        // by name
	names       map[string][]string // It has the names of declarations, by digest.
	begun       bool
}

// pass is how far the stored schedules are in line with one declaration.
type pass struct {
	Context string // It names the other declarations that bear on it.
	After   string `json:",omitzero"` // It is the last name done.
	Done    bool   `json:",omitzero"`
	Again   bool   `json:",omitzero"` // A schedule has changed since it began.
}

// NewDeclaration returns a program's declaration.
func NewDeclaration(program string, definitions []Definition) *Declaration {
	d := &Declaration{program: program, definitions: slices.Clone(definitions)}
	slices.SortFunc(d.definitions, func(a, b Definition) int { return cmp.Compare(a.Name, b.Name) })
	hash, names := sha256.New(), make([]string, len(definitions))
	fmt.Fprintln(hash, program)
	for i, definition := range d.definitions {
		_ = json.NewEncoder(hash).Encode(definition) // It is plain data, and a hash never fails.
		names[i] = definition.Name
	}
	d.Digest = hex.EncodeToString(hash.Sum(nil)[:16])
	d.names = map[string][]string{d.Digest: names}
	return d
}

// Names returns, sorted, the names in the declaration with the given digest.
func Names(tx *txn.Tx, digest string) []string {
	return strings.FieldsFunc(string(tx.PeekRecord(keyspace.Declared+digest).Value), func(r rune) bool { return r == '\n' })
}

// Declare returns once the stored schedules are in line with d.
func (d *Declaration) Declare(ctx context.Context, db *txn.DB, self *cluster.Server) error {
	for done, pause := false, 2*time.Millisecond; !done; {
		err := db.Try(ctx, 1, nil, func(tx *txn.Tx) error {
			done = d.step(tx, self)
			return nil
		})
		switch {
		case txn.IsConflict(err):
			done, pause = false, min(2*pause, 250*time.Millisecond)
			awaitOthers(ctx, db, pause)
		case err != nil:
			return err
		default:
			d.begun = true
		}
	}
	return nil
}

// awaitOthers waits for as long as other servers keep making progress.
func awaitOthers(ctx context.Context, db *txn.DB, pause time.Duration) {
	version := func() int64 { return db.Read(ctx).PeekRecord(keyspace.Declarations).Version }
	for before, now := int64(-1), version(); now != before && wake.Sleep(ctx, pause); {
		before, now = now, version()
	}
}

func readPasses(tx *txn.Tx) map[string]pass {
	passes, _ := codec.Sound[map[string]pass](tx.PeekRecord(keyspace.Declarations).Value)
	if passes == nil {
		return map[string]pass{}
	}
	return passes
}

// step takes the pass one commit further, and reports whether it is done.
func (d *Declaration) step(tx *txn.Tx, self *cluster.Server) (done bool) {
	servers, passes := cluster.Registered(tx), readPasses(tx)
	others := d.rivals(tx, self, servers)
	p, known := passes[d.Digest]
	// The first server of its kind looks at everything, and so mends what was changed by hand.
	first := !d.begun && !slices.ContainsFunc(servers, func(s cluster.Server) bool { return s.Declares == d.Digest && s.ID != self.ID })
	if context := fmt.Sprint(others); !known || first || p.Context != context {
		p = pass{Context: context}
	}
	if p.Done {
		return true
	}
	if !known && len(d.definitions) > 0 {
		tx.Record(keyspace.Declared+d.Digest).Put([]byte(strings.Join(d.names[d.Digest], "\n")), 0)
	}
	var changed bool
	p.After, changed = d.applyPage(tx, p.After, others)
	if p.After == "" {
		p.Done, p.Again = !p.Again, false
	}
	if changed {
		restart(passes)
	}
	for digest := range passes {
		if digest != d.Digest && !slices.ContainsFunc(servers, func(s cluster.Server) bool { return s.Declares == digest }) {
			delete(passes, digest)
			tx.DeletePrefix(keyspace.Declared + digest)
		}
	}
	passes[d.Digest] = p
	txn.WriteJSON(tx, keyspace.Declarations, passes, 0)
	return p.Done
}

// rivals has the digests of the other declarations that bear on one.
type rivals struct {
	later       []string // These have some of its names, and win.
	sameProgram []string // These keep the program's other schedules.
}

func (d *Declaration) rivals(tx *txn.Tx, self *cluster.Server, servers []cluster.Server) (r rivals) {
	latest := self
	for i, s := range servers {
		if s.Declares == d.Digest && s.StartedAfter(latest) {
			latest = &servers[i]
		}
	}
	for _, s := range servers {
		if s.Declares == d.Digest {
			continue
		}
		if s.Program == d.program && len(d.namesIn(tx, s.Declares)) > 0 {
			r.sameProgram = append(r.sameProgram, s.Declares)
		}
		if s.StartedAfter(latest) && len(d.definitions) > 0 && len(d.namesIn(tx, s.Declares)) > 0 && slices.ContainsFunc(d.names[d.Digest], func(name string) bool { return d.hasName(tx, name, s.Declares) }) {
			r.later = append(r.later, s.Declares)
		}
	}
	slices.Sort(r.later)
	slices.Sort(r.sameProgram)
	return rivals{slices.Compact(r.later), slices.Compact(r.sameProgram)}
}

// namesIn is Names that reads each declaration only once. One that is not stored yet has none.
func (d *Declaration) namesIn(tx *txn.Tx, digest string) []string {
	if len(d.names[digest]) == 0 {
		d.names[digest] = Names(tx, digest)
	}
	return d.names[digest]
}

// hasName reports whether any of some declarations has a name.
func (d *Declaration) hasName(tx *txn.Tx, name string, digests ...string) bool {
	return slices.ContainsFunc(digests, func(digest string) bool {
		_, found := slices.BinarySearch(d.namesIn(tx, digest), name)
		return found
	})
}

// applyPage brings a page of the names after one in line. It returns the last of them, or
// "" if there are no more, and whether it has changed any schedule.
func (d *Declaration) applyPage(tx *txn.Tx, after string, others rivals) (last string, changed bool) {
	own := d.names[d.Digest]
	from, _ := slices.BinarySearch(own, after+"\x00")
	names := slices.Clone(own[from:min(from+txn.Page, len(own))])
	stored := tx.Scan(keyspace.Schedule, keyspace.Schedule+after, txn.Page)
	tx.AdoptRecords(stored...)
	for _, r := range stored {
		names = append(names, strings.TrimPrefix(r.Key, keyspace.Schedule))
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if len(names) >= txn.Page {
		names, last = names[:txn.Page], names[txn.Page-1]
	}
	var pauses []string
	for _, name := range names {
		tx.AdoptRecords(store.Record{Key: keyspace.Schedule + name}) // What the scan lacks is absent.
		if !tx.PeekRecord(keyspace.Schedule + name).Exists {
			pauses = append(pauses, keyspace.SchedulePause+name)
		}
	}
	tx.LoadRecords(pauses...)

	// A schedule that is in line is no guard, since its ticks would spoil the commit.
	for _, name := range names {
		s, _ := codec.Sound[Schedule](tx.PeekRecord(keyspace.Schedule + name).Value)
		i, declared := slices.BinarySearch(own, name)
		listed := slices.Contains(s.Programs, d.program)
		switch {
		case declared && (!listed || s.Owner != "" || !s.equal(&d.definitions[i])) && !d.hasName(tx, name, others.later...):
			tx.Fail(set(tx, d.definitions[i], d.program, txn.Actor{}))
			changed = true
		case !declared && listed && !d.hasName(tx, name, others.sameProgram...):
			withdraw(tx, name, d.program)
			changed = true
		case s.keepsSkipping() && !tx.PeekRecord(keyspace.Skipping+name).Exists: // Format 1 had no marks.
			markIfSkipping(tx, &s)
		}
	}
	return last, changed
}

// restart has all passes begin again, those under way once they have ended.
func restart(passes map[string]pass) {
	for digest, p := range passes {
		passes[digest] = pass{Context: p.Context, After: p.After, Again: p.After != ""}
	}
}

// DeclareAgain is for a change to a declared schedule that no declaration made, or for
// damage. The schedule is then put back when a server next comes or goes.
func DeclareAgain(tx *txn.Tx) {
	if passes := readPasses(tx); len(passes) > 0 {
		restart(passes)
		txn.WriteJSON(tx, keyspace.Declarations, passes, 0)
	}
}

func withdraw(tx *txn.Tx, name, program string) {
	s, _ := txn.ReadJSON[Schedule](tx, keyspace.Schedule+name)
	i := slices.Index(s.Programs, program)
	if i < 0 {
		return
	}
	s.Programs = slices.Delete(s.Programs, i, i+1)
	if len(s.Programs) > 0 {
		save(tx, &s)
		return
	}
	tx.Record(keyspace.Schedule + name).Delete()
	if s.Paused {
		tx.Record(keyspace.SchedulePause+name).Put(nil, tx.Now.Add(pauseMemory))
	}
}
