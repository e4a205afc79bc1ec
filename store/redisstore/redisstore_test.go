package redisstore_test

import (
	"testing"

	"github.com/errand/errand/internal/testserver"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/redisstore"
	"github.com/errand/errand/store/storetest"
)

func TestMain(m *testing.M) {
	defer testserver.StopShared()
	m.Run()
}

func open(tb testing.TB, url string, opts ...redisstore.Option) *redisstore.Store {
	tb.Helper()
	s, err := redisstore.Open(tb.Context(), url, opts...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = s.Close() })
	return s
}

func TestContract(t *testing.T) {
	server := testserver.SharedRedis(t)
	storetest.Run(t, func(t *testing.T) store.Store { return open(t, server.StoreURL()) })
}
