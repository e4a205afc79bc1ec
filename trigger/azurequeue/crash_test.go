package azurequeue

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/store/anystore"
)

const childStore = "TRIGGER_TEST_STORE"

var messages = flag.Int("messages", 500, "how many messages at least are sent while a process is killed")

var numbered = errand.Define[int]("numbered")

// runChild is a process with a trigger and no running server. Once its standard
// input is closed, it prints a line in place of each delete.
func runChild() {
	ctx := context.Background()
	store, err := anystore.Open(ctx, os.Getenv(childStore))
	if err != nil {
		log.Fatal(err)
	}
	visibility, _ := time.ParseDuration(os.Args[2])
	var halting atomic.Bool
	transport := &http.Transport{MaxIdleConnsPerHost: 200}
	client := errand.NewClient(store)
	trigger, err := New(client, errand.NewServer(client, errand.ServerConfig{}), numbered, Config{
		Queue: os.Args[1], Visibility: visibility, MaxPoll: 100 * time.Millisecond,
		Transport: transportFunc(func(request *http.Request) (*http.Response, error) {
			if request.Method == http.MethodDelete && halting.Load() {
				fmt.Println("halted")
				select {}
			}
			return transport.RoundTrip(request)
		}),
	})
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		halting.Store(true)
		time.AfterFunc(time.Minute, func() { log.Fatal("nobody killed this process") })
	}()
	log.Fatal(trigger.Run(ctx))
}

// child returns a function that kills the process when it has stored a job and not deleted the message.
func (r *rig) child(url, visibility string) (crash func()) {
	self, err := os.Executable()
	check(r.T, err)
	cmd := exec.CommandContext(r.Context(), self, r.config.Queue, visibility)
	cmd.Env = append(os.Environ(), childStore+"="+url, "ConnectionStrings__AzureWebJobsStorage="+r.config.Connection)
	cmd.Stderr = r.log
	stdin, err := cmd.StdinPipe()
	check(r.T, err)
	stdout, err := cmd.StdoutPipe()
	check(r.T, err)
	check(r.T, cmd.Start())
	r.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	return func() {
		closed := stdin.Close()
		_, halted := bufio.NewReader(stdout).ReadString('\n')
		if err := errors.Join(closed, halted, cmd.Process.Kill()); err != nil {
			r.Error(err)
		}
	}
}

func TestEachMessageMakesOneJobThoughAProcessIsKilled(t *testing.T) {
	const wave = 50
	r := newRig(t)
	r.azurite = testserver.StartAzurite(t) // the shared one would slow the other tests
	r.config.Connection = r.azurite.Connection()
	url := teststore.SQLite.NewURL(t)
	r.use(errand.NewClient(teststore.Open(t, url)))
	check(t, numbered.Publish(t.Context(), r.client))
	r.send()
	crash := r.child(url, "3s")
	r.child(url, "30s")

	options := &azqueue.ClientOptions{}
	options.Transport = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: wave}}
	q, err := azqueue.NewQueueClientFromConnectionString(r.config.Connection, r.config.Queue, options)
	check(t, err)
	var crashing sync.WaitGroup
	var crashed atomic.Bool
	// The process is killed only when it has a message, so the sending goes on until then.
	sent := 0
	for ; sent < *messages || !crashed.Load(); sent += wave {
		if sent/wave == *messages/2/wave {
			crashing.Go(func() {
				crash()
				crashed.Store(true)
			})
		}
		// Each call to Azurite takes time in proportion to the queue's length.
		r.until("the triggers to catch up", func() bool { return r.length() <= 3*wave })
		var sending sync.WaitGroup
		for n := sent; n < sent+wave; n++ {
			sending.Go(func() {
				if _, err := q.EnqueueMessage(t.Context(), encode(strconv.Itoa(n)), nil); err != nil {
					t.Error(err)
				}
			})
		}
		sending.Wait()
		if t.Failed() {
			t.FailNow()
		}
	}
	crashing.Wait()
	r.until("an empty queue", func() bool { return r.length() == 0 })

	seen := map[string]bool{}
	for _, job := range r.jobs(sent, "numbered", errand.Enqueued) {
		seen[string(job.Args)] = true
	}
	for n := range sent {
		if !seen[strconv.Itoa(n)] {
			t.Fatalf("message %d has no job", n)
		}
	}
}
