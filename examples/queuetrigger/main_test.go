package main

import (
	"context"
	"encoding/base64"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue/v2"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/internal/dev/teststore"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expectLog runs the program until it has processed a message.
func expectLog(t *testing.T, details string) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- run(ctx, []string{"--logging.output=none", "--logging.file.path=out.log"}) }()
	var log []byte
	for tick, finished := time.Tick(20*time.Millisecond), regexp.MustCompile("processing finished.*\n"); !finished.Match(log); {
		select {
		case err := <-ended:
			t.Fatalf("the program ended with %v:\n%s", err, log)
		case <-tick:
			log, _ = os.ReadFile("out.log") // it may not exist yet
		}
	}
	stop()
	check(t, <-ended)
	if !regexp.MustCompile("(?s)processing started.*message received[^\n]*" + details + "text=Hello.*processing finished").Match(log) {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestAzureQueue(t *testing.T) {
	t.Chdir(t.TempDir())
	testserver.UnsetAzureVariables(t)
	connection := testserver.StartAzurite(t).Connection()
	t.Setenv("ConnectionStrings__AzureWebJobsStorage", connection)
	queue, err := azqueue.NewQueueClientFromConnectionString(connection, queueName, nil)
	check(t, err)
	_, err = queue.Create(t.Context(), nil)
	check(t, err)
	sent, err := queue.EnqueueMessage(t.Context(), base64.StdEncoding.EncodeToString([]byte("Hello")), nil)
	check(t, err)
	expectLog(t, "message="+*sent.Messages[0].MessageID+" inserted=2[^\n]*")
}

func TestOwnQueue(t *testing.T) {
	t.Chdir(t.TempDir())
	testserver.UnsetAzureVariables(t)
	_, err := errand.NewClient(teststore.Open(t, "errand.db")).Enqueue(t.Context(), logMessage.With("Hello"))
	check(t, err)
	expectLog(t, "")
}
