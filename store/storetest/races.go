package storetest

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/errand/errand/store"
)

// rounds is how often a race is run, to give each interleaving a chance.
const rounds = 25

// together starts n racers at once and waits for them. They use the store
// directly, so the test must then bring the model up to date.
func (r *rig) together(n int, race func(i int) error) {
	r.Helper()
	var racers sync.WaitGroup
	start, errs := make(chan struct{}), make([]error, n)
	for i := range n {
		racers.Go(func() {
			<-start
			errs[i] = race(i)
		})
	}
	close(start)
	racers.Wait()
	r.must("a racer", errors.Join(errs...))
}

// try reports whether c was applied.
func (r *rig) try(c store.Change) (bool, error) {
	err := r.store.Commit(r.ctx, c)
	if errors.Is(err, store.ErrConflict) {
		return false, nil
	}
	return err == nil, err
}

// rivals commits several changes at once. Each of them makes all the others stale.
func (r *rig) rivals(changes ...store.Change) {
	r.Helper()
	won := make([]bool, len(changes))
	r.together(len(changes), func(i int) (err error) {
		won[i], err = r.try(changes[i])
		return err
	})
	winners := 0
	for i, c := range changes {
		if won[i] {
			winners++
			r.adopt(c)
		}
	}
	if winners > 1 {
		r.Fatalf("%d commits succeeded, though each makes the others stale: %v", winners, won)
	}
	if winners == 0 { // Each may have met the others' locks, which must now be gone.
		r.accept(changes[0])
	}
}

// adopt brings the model up to date with a change that the store has applied.
func (r *rig) adopt(c store.Change) {
	r.Helper()
	r.model.commit(c)
	r.learnVersions(c.PutRecords)
}

func testRacingClaimers(r *rig) {
	const claimers, producers, batches = 6, 2, 15
	r.insert(slices.Concat(r.newJobs(200, mail, store.Enqueued), r.newJobs(200, resize, store.Enqueued))...)
	var late [producers][]store.Job
	for i := range late {
		late[i] = r.newJobs(10*batches, lanes[i], store.Enqueued)
	}

	exchange := func(i int) store.Exchange {
		kinds := [][]string{{mail.Kind, resize.Kind}, {resize.Kind, mail.Kind}, {mail.Kind}}[i%3]
		return store.Exchange{Want: []store.Want{{Queue: mail.Queue, Kinds: kinds, N: 5 + i}}, Owner: store.ID{byte(1 + i)}, Now: epoch}
	}
	var claims [claimers][]store.Job
	var locked [claimers][]store.ID // Another claimer may hold a job for a moment.
	r.together(claimers+producers, func(i int) error {
		if i >= claimers {
			for batch := range slices.Chunk(late[i-claimers], 10) {
				if err := r.store.Insert(r.ctx, batch); err != nil {
					return err
				}
			}
			return nil
		}
		for x := exchange(i); ; {
			refused, claimed, err := r.store.Exchange(r.ctx, x)
			if err != nil || len(claimed)+len(x.Put) == 0 {
				return err
			}
			claims[i] = append(claims[i], claimed...)
			locked[i] = append(locked[i], refused...)
			x.Put = allMoved(claimed, done)
		}
	})

	for _, j := range slices.Concat(late[:]...) {
		r.put(j)
	}
	for i, claimed := range claims {
		for _, j := range claimed {
			if r.jobs[j.ID].State != store.Enqueued {
				r.Fatalf("claimed twice: %s", show(j))
			}
			r.sameJobs("claimed job", []store.Job{j}, []store.Job{r.model.claim(r.jobs[j.ID], exchange(i))})
			if !slices.Contains(locked[i], j.ID) {
				r.put(moved(j, done))
			}
		}
	}
	r.claim(want(mail, 1000), want(resize, 1000))
}

// Whoever has seen one job of an insert or a commit sees them all.
func testWholeWrites(r *rig) {
	for round := range 6 {
		jobs := slices.Concat(r.newJobs(100, mail, store.Enqueued), r.newJobs(100, resize, done))
		var written atomic.Bool
		r.together(2, func(i int) error {
			if i == 0 {
				defer written.Store(true)
				if round%2 == 0 {
					return r.store.Insert(r.ctx, jobs)
				}
				return r.store.Commit(r.ctx, store.Change{PutJobs: jobs})
			}
			for begun := false; begun || !written.Load(); runtime.Gosched() {
				seen, err := r.store.JobsByID(r.ctx, idsOf(jobs), false, 0)
				if err != nil || len(seen) == len(jobs) {
					return err
				}
				if begun {
					return fmt.Errorf("saw only %d of the %d jobs of one write", len(seen), len(jobs))
				}
				begun = len(seen) > 0 // One read need not be a snapshot, but the next is later.
			}
			return nil
		})
		r.adopt(store.Change{PutJobs: jobs})
	}
}

// A finish, a cancel, a delete and a claim all start from the same version.
func testOneWriterPerVersion(r *rig) {
	for round := range rounds {
		j := r.insert(r.newJob(mail, states[round%2]))[0]
		changes := []store.Change{
			{PutJobs: []store.Job{moved(j, done)}},
			{PutJobs: []store.Job{moved(j, waiting)}},
			{PutJobs: []store.Job{moved(j, store.MaxState)}},
			{DeleteJobs: []store.Job{j}},
		}
		claim := store.Exchange{Want: []store.Want{want(mail, 1)}, Owner: serverB, Now: epoch}
		won := make([]bool, 5)
		r.together(len(won), func(racer int) (err error) {
			var refused []store.ID
			var claimed []store.Job
			switch i := (racer + round) % len(won); i {
			case 0, 1:
				refused, _, err = r.store.Exchange(r.ctx, store.Exchange{Put: changes[i].PutJobs})
				won[i] = len(refused) == 0
			case 2, 3:
				won[i], err = r.try(changes[i])
			default:
				_, claimed, err = r.store.Exchange(r.ctx, claim)
				won[i] = len(claimed) > 0
			}
			return err
		})
		switch winner := slices.Index(won, true); {
		case winner < 0:
			r.accept(changes[0])
		case slices.Contains(won[winner+1:], true):
			r.Fatalf("several writers replaced one version of a job: %v", won)
		case winner < len(changes):
			r.adopt(changes[winner])
		default:
			r.model.claim(j, claim)
		}
	}
}

func testRacingCreators(r *rig) {
	for round := range rounds {
		var ofRecord, ofJob []store.Change
		id := r.newID()
		for i, state := range []store.State{store.Enqueued, done, waiting, done} {
			ofRecord = append(ofRecord, store.Change{
				PutRecords: []store.Record{{Key: fmt.Sprint("unique/", round), Value: []byte{byte(i)}}},
				PutJobs:    r.newJobs(1, mail, state),
			})
			j := r.newJob(resize, state)
			j.ID = id
			ofJob = append(ofJob, store.Change{PutJobs: []store.Job{j}})
		}
		r.rivals(ofRecord...)
		r.rivals(ofJob...)
	}
}

// Each of two commits writes what the other only checks.
func testWriteSkew(r *rig) {
	for round := range rounds {
		a, b := []store.Record{{Key: fmt.Sprint("a", round)}}, []store.Record{{Key: fmt.Sprint("b", round)}}
		r.rivals(store.Change{CheckRecords: a, PutRecords: b}, store.Change{CheckRecords: b, PutRecords: a})
		both := r.set(a[0], b[0])
		a, b = both[:1], both[1:]
		r.rivals(store.Change{CheckRecords: a, PutRecords: b}, store.Change{CheckRecords: b, DeleteRecords: a})

		x, y := r.newJobs(1, mail, waiting), r.newJobs(1, resize, done)
		r.rivals(store.Change{CheckJobs: x, PutJobs: y}, store.Change{CheckJobs: y, PutJobs: x})
		x, y = r.insert(r.newJob(mail, waiting)), r.insert(r.newJob(resize, done))
		r.rivals(store.Change{CheckJobs: x, PutJobs: allMoved(y, waiting)}, store.Change{CheckJobs: y, PutJobs: allMoved(x, done)})

		x, a = r.insert(r.newJob(mail, store.Running)), []store.Record{{Key: fmt.Sprint("c", round)}}
		r.rivals(store.Change{CheckJobs: x, PutRecords: a}, store.Change{CheckRecords: a, PutJobs: allMoved(x, done)})
	}
}

// A commit that checked a job comes before the exchange that changes it, so
// whoever made that exchange sees what the commit wrote.
func testCheckAgainstExchange(r *rig) {
	for round := range 2 * rounds {
		parent := r.insert(r.newJob(mail, store.Running))
		edge := store.Record{Key: fmt.Sprint("edge/", round)}
		c := store.Change{CheckJobs: parent, PutRecords: []store.Record{edge}}
		var (
			linked  bool
			refused []store.ID
			seen    []store.Record
		)
		r.together(2, func(i int) (err error) {
			if i == round%2 {
				linked, err = r.try(c)
				return err
			}
			if refused, _, err = r.store.Exchange(r.ctx, store.Exchange{Put: allMoved(parent, done)}); err != nil {
				return err
			}
			seen, err = r.store.Records(r.ctx, []string{edge.Key})
			return err
		})
		if linked {
			r.adopt(c)
		}
		if len(refused) == 0 {
			r.put(moved(parent[0], done))
			r.sameRecords("the record as seen just after the exchange", seen, []store.Record{r.record(edge.Key)})
		}
	}
}

// Racers move units between records, naming them in opposite orders. No update
// may be lost, and no checked read may see half of one.
func testTransfers(r *rig) {
	const racers = 4
	keys := []string{"left", "right"}
	r.set(store.Record{Key: keys[0], Value: []byte("0")}, store.Record{Key: keys[1], Value: []byte("0")})
	r.together(racers, func(i int) error {
		for moves := 0; moves < rounds; {
			records, err := r.store.Records(r.ctx, keys)
			if err != nil {
				return err
			}
			left, _ := strconv.Atoi(string(records[0].Value))
			right, _ := strconv.Atoi(string(records[1].Value))
			records[0].Value, records[1].Value = []byte(strconv.Itoa(left-1)), []byte(strconv.Itoa(right+1))
			if i%2 == 0 {
				slices.Reverse(records)
			}
			won, err := r.try(store.Change{PutRecords: records})
			if err != nil {
				return err
			}
			if won && left+right != 0 {
				return fmt.Errorf("a commit was accepted that had read %d and %d", left, right)
			}
			if won {
				moves++
			}
		}
		return nil
	})
	r.adopt(store.Change{PutRecords: []store.Record{
		{Key: keys[0], Version: r.records[keys[0]].Version, Value: []byte(strconv.Itoa(-racers * rounds))},
		{Key: keys[1], Version: r.records[keys[1]].Version, Value: []byte(strconv.Itoa(racers * rounds))},
	}})
}
