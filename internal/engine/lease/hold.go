package lease

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"time"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/store"
)

// standbyPoll is how often a candidate looks whether a name is free.
const standbyPoll = 250 * time.Millisecond

// Lease is a name that one process at a time holds.
type Lease struct {
	Store  store.Store
	Name   string
	Holder string // for people
	Term   time.Duration
	// Lost is the cause with which the holder's work is cancelled.
	Lost error
	// Report hears the result of each call to the store.
	Report func(error)
}

type holding struct {
	Token  string
	Holder string
	Term   time.Duration
	// Challenged says that a candidate has found the holder silent and the store writable.
	Challenged bool `json:",omitzero"`
}

func key(name string) string { return keyspace.Lease + name }

func read(ctx context.Context, s store.Store, name string) (r store.Record, c holding, err error) {
	found, err := s.Records(ctx, []string{key(name)})
	if err != nil {
		return r, c, err
	}
	_ = json.Unmarshal(found[0].Value, &c) // An absent or damaged record is nobody's.
	return found[0], c, nil
}

// Hold waits for the name, runs work while it has it, and gives it up when work
// returns. If the lease may have run out, work is cancelled and Hold waits for
// the name again. It returns work's error, or nil if ctx ends while it waits.
func (l *Lease) Hold(ctx context.Context, work func(context.Context) error) error {
	for {
		mine := holding{Token: rand.Text(), Holder: l.Holder, Term: l.Term}
		sent, ok := l.acquire(ctx, mine)
		if !ok {
			l.release(ctx, mine)
			return nil
		}
		if lost, err := l.run(ctx, mine, sent, work); !lost {
			return err
		}
	}
}

// acquire waits until the name is free, or its holder has been silent for a term.
//
// On a local store that silence may come of a transaction that holds the write lock.
// So there a candidate first writes a challenge, and the term counts from that. A holder
// that reads its holding unchallenged is then as safe as if it had renewed it.
func (l *Lease) acquire(ctx context.Context, mine holding) (sent time.Time, ok bool) {
	judge, local := Judge{Term: l.Term}, !l.Store.Traits().Remote
	for ctx.Err() == nil {
		sent = time.Now()
		written := l.write(ctx, func(r store.Record, current holding) *holding {
			if r.Version == 0 || current.Token == mine.Token {
				return &mine
			}
			silence, next := current.Term, &mine
			if local && !current.Challenged {
				current.Challenged = true
				silence, next = Patience(current.Term), &current
			}
			if len(judge.Look([]store.Record{r}, func(store.Record) time.Duration { return silence })) == 0 {
				return nil
			}
			return next
		})
		if written == &mine {
			return sent, true
		}
		wake.Sleep(ctx, min(standbyPoll, Renewal(l.Term)))
	}
	return sent, false
}

// write stores the holding that decide returns, if any, and returns it if it did.
func (l *Lease) write(ctx context.Context, decide func(store.Record, holding) *holding) (next *holding) {
	limited, cancel := context.WithTimeout(ctx, Patience(l.Term))
	defer cancel()
	r, current, err := read(limited, l.Store, l.Name)
	if err == nil {
		next = decide(r, current)
	}
	if next != nil {
		r.Value, _ = json.Marshal(next) // It has only plain fields.
		err = l.Store.Commit(limited, store.Change{PutRecords: []store.Record{r}})
	}
	if ctx.Err() == nil && !errors.Is(err, store.ErrConflict) {
		l.Report(err)
	}
	if err != nil {
		return nil
	}
	return next
}

func (l *Lease) run(ctx context.Context, mine holding, sent time.Time, work func(context.Context) error) (lost bool, err error) {
	held, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	expiry := time.AfterFunc(time.Until(sent.Add(Trust(l.Term))), func() { cancel(l.Lost) })
	defer expiry.Stop()

	// Renewal outlasts ctx, since the name stays taken until work returns.
	renewing, stop := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for tick := time.Tick(Renewal(l.Term)); ; {
			select {
			case <-renewing.Done():
				return
			case <-tick:
			}
			sent := time.Now()
			renew := func() { expiry.Reset(time.Until(sent.Add(Trust(l.Term)))) }
			written := l.write(renewing, func(_ store.Record, current holding) *holding {
				if current.Token != mine.Token {
					cancel(l.Lost)
					return nil
				}
				if !l.Store.Traits().Remote && !current.Challenged {
					renew()
				}
				return &mine
			})
			if written != nil {
				renew()
			}
		}
	}()
	defer func() {
		stop()
		<-stopped
		l.release(ctx, mine)
	}()
	err = work(held)
	return errors.Is(context.Cause(held), l.Lost), err
}

// release frees the name if it is ours. If that fails, the lease runs out.
func (l *Lease) release(ctx context.Context, mine holding) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), Patience(l.Term))
	defer cancel()
	for err := store.ErrConflict; errors.Is(err, store.ErrConflict); {
		var r store.Record
		var c holding
		if r, c, err = read(ctx, l.Store, l.Name); err == nil && c.Token == mine.Token {
			err = l.Store.Commit(ctx, store.Change{DeleteRecords: []store.Record{r}})
		}
	}
}
