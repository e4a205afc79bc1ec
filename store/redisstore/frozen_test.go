//go:build unix

package redisstore_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store/redisstore"
)

// A machine that loses power closes no connection. Under TLS, a frozen process
// looks the same, since a dial hangs too.
func TestClusterFailoverFromASilentPrimary(t *testing.T) {
	t.Parallel()
	c := startFailoverCluster(t, testserver.NewCertificate(t))
	url, prefix := c.primary.StoreURL()+"&addr="+c.voters[0].Addr, redisstore.Prefix(c.prefixAtPrimary(t))
	flow := startTraffic(t, "the store", open(t, url+"&read_timeout=1s", prefix))
	flow.awaitRuns(t, 0, 5)

	must(t, syscall.Kill(c.primary.Pid(), syscall.SIGSTOP))
	eventually(t, "Redis to fail over", c.hasFailedOver(t))
	back, mark := time.Now(), flow.mark()
	flow.awaitRuns(t, mark, mark+5)
	if late := time.Since(back); late > recoveryLimit {
		t.Errorf("errand recovered %s after Redis", late)
	}
	insert(t, open(t, url, prefix), newJobs(1)) // although the first node that it names is silent
}
