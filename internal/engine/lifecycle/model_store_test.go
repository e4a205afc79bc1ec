package lifecycle_test

import (
	"context"
	"errors"

	"pgregory.net/rapid"

	"github.com/errand/errand/internal/dev/intercept"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

var errOutage = errors.New("the store is down")

// unreliable is the store as one process sees it. It has the model's clock, shows
// the model each write that happens, and lets others act between any two calls.
type unreliable struct {
	store.Store
	m       *model
	now     store.Time
	faults  int // how many more it may cause
	calls   int
	losing  int // commits that are yet to conflict
	crash   context.CancelFunc
	late    func() // a write that was given up for lost and is still on its way
	crashed bool
}

func (u *unreliable) Now(context.Context) (store.Time, error) { return u.now, nil }

func (u *unreliable) strikes(what string, oneIn int) bool {
	if u.faults == 0 || !u.m.chance(what, oneIn) {
		return false
	}
	u.faults--
	return true
}

// call is what can happen before any call reaches the store.
func (u *unreliable) call() error {
	u.calls++
	if u.calls > 5000 {
		u.m.t.Fatal("a call goes on for ever")
	}
	if u.late != nil && u.m.chance("lands", 2) {
		u.land()
	}
	if u.strikes("overtaken", 6) {
		u.m.interfere()
	}
	if u.strikes("crash", 16) {
		u.crashed = true
		u.crash()
	}
	if u.crashed {
		return errOutage
	}
	return nil
}

func (u *unreliable) land() {
	if late := u.late; late != nil {
		u.late = nil
		late()
	}
}

func (u *unreliable) readJobs(_ context.Context, read intercept.Read) ([]store.Job, error) {
	if err := u.call(); err != nil {
		return nil, err
	}
	return read(u.m.ctx)
}

func (u *unreliable) Records(_ context.Context, keys []string) ([]store.Record, error) {
	if err := u.call(); err != nil {
		return nil, err
	}
	return u.Store.Records(u.m.ctx, keys)
}

func (u *unreliable) Scan(_ context.Context, from, to string, limit int) ([]store.Record, error) {
	if err := u.call(); err != nil {
		return nil, err
	}
	return u.Store.Scan(u.m.ctx, from, to, limit)
}

func (u *unreliable) Exchange(_ context.Context, x store.Exchange) ([]store.ID, []store.Job, error) {
	if err := u.call(); err != nil {
		return nil, nil, err
	}
	x.Now = u.m.now // others may have gone first
	refused, claimed, err := u.Store.Exchange(u.m.ctx, x)
	u.m.must(err)
	u.m.observe(store.Change{PutJobs: append(without(x.Put, refused), claimed...)})
	return refused, claimed, nil
}

func (u *unreliable) Insert(_ context.Context, jobs []store.Job) error {
	return u.write(store.Change{PutJobs: jobs}, false, func() error { return u.Store.Insert(u.m.ctx, jobs) })
}

func (u *unreliable) Commit(_ context.Context, c store.Change) error {
	if u.losing == 0 && u.strikes("conflict", 8) {
		u.losing = rapid.SampledFrom([]int{1, 1, 1, 2, 2 * txn.PatientTries}).Draw(u.m.t, "conflicts")
	}
	if u.losing > 0 {
		u.losing--
		return store.ErrConflict
	}
	return u.write(c, true, func() error { return u.Store.Commit(u.m.ctx, c) })
}

func (u *unreliable) write(c store.Change, guarded bool, send func() error) error {
	if err := u.call(); err != nil {
		return err
	}
	apply := func() error {
		err := send()
		if err == nil {
			u.m.observe(c)
		} else if !txn.IsConflict(err) {
			u.m.must(err)
		}
		return err
	}
	if !u.strikes("lost reply", 8) {
		err := apply()
		u.m.conflicts++
		if err == nil {
			u.m.conflicts = 0
		} else if u.m.conflicts > 12 {
			u.m.t.Fatalf("a change conflicts for ever: %+v", c)
		}
		return err
	}
	u.land()
	switch rapid.SampledFrom([]string{"written", "late", "dropped"}).Draw(u.m.t, "the write is") {
	case "written":
		_ = apply()
	case "late":
		if guarded {
			u.late = func() { _ = apply() }
		}
	}
	return store.ErrUnknown
}
