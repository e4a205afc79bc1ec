package redisstore_test

import (
	"testing"

	"github.com/errand/errand/internal/testserver"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/storetest"
)

func TestContract(t *testing.T) {
	server := testserver.SharedRedis(t)
	storetest.Run(t, func(t *testing.T) store.Store { return open(t, server.StoreURL()) })
}
