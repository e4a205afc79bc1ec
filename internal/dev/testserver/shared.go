package testserver

import (
	"slices"
	"sync"
)

// shared is the server that outlives the test that first asked for it.
var shared struct {
	sync.Mutex
	postgres *Postgres
	cleanups []func()
}

type sharedTB struct{ TB }

func (sharedTB) Cleanup(f func()) { shared.cleanups = append(shared.cleanups, f) }

// SharedPostgres returns one server for all the tests of a package, which must
// not stop it. The package's TestMain defers StopShared.
func SharedPostgres(tb TB) *Postgres {
	tb.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.postgres == nil {
		shared.postgres = StartPostgres(sharedTB{tb})
	}
	return shared.postgres
}

// StopShared ends the shared server, if there is one, and removes its files.
func StopShared() {
	shared.Lock()
	defer shared.Unlock()
	for _, cleanup := range slices.Backward(shared.cleanups) {
		cleanup()
	}
	shared.postgres, shared.cleanups = nil, nil
}
