package testserver

import (
	"flag"
	"runtime"
	"slices"
	"strconv"
	"sync"
)

// shared holds the servers that outlive the test that first asked for them.
var shared struct {
	sync.Mutex
	postgres *Postgres
	redis    *Redis
	azurite  *Azurite
	cleanups []func()
}

// sharedTB leaves its cleanups to StopShared.
type sharedTB struct{ TB }

func (sharedTB) Cleanup(f func()) { shared.cleanups = append(shared.cleanups, f) }

func share[S any](tb TB, server **S, start func(TB) *S) *S {
	shared.Lock()
	defer shared.Unlock()
	if *server == nil {
		*server = start(sharedTB{tb})
	}
	return *server
}

// SharedPostgres returns one server for all the tests of a package, which must
// not stop it. The package's TestMain calls RunTests.
func SharedPostgres(tb TB) *Postgres {
	return share(tb, &shared.postgres, func(tb TB) *Postgres { return StartPostgres(tb) })
}

// SharedRedis is like SharedPostgres, for Redis.
func SharedRedis(tb TB) *Redis {
	return share(tb, &shared.redis, func(tb TB) *Redis { return StartRedis(tb) })
}

// SharedAzurite is like SharedPostgres, for Azurite.
func SharedAzurite(tb TB) *Azurite { return share(tb, &shared.azurite, StartAzurite) }

// RunTests runs a package's tests and then stops the shared servers. Such tests mostly
// wait, so at least atOnce run in parallel, unless the command line says otherwise.
func RunTests(m interface{ Run() int }, atOnce int) int {
	_ = flag.Set("test.parallel", strconv.Itoa(max(atOnce, runtime.GOMAXPROCS(0)))) // Every test binary has the flag.
	defer StopShared()
	return m.Run()
}

// StopShared ends the shared servers and removes their files.
func StopShared() {
	shared.Lock()
	defer shared.Unlock()
	for _, cleanup := range slices.Backward(shared.cleanups) {
		cleanup()
	}
	shared.postgres, shared.redis, shared.azurite, shared.cleanups = nil, nil, nil, nil
}
