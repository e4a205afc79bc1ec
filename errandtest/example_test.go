package errandtest_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/errandtest"
)

type Welcome struct{ UserID int64 }

var SendWelcome = errand.Define[Welcome]("send-welcome")

func sendWelcome(ctx context.Context, w Welcome) error {
	errand.Logger(ctx).Info("sending", "user", w.UserID)
	return errand.SetResult(ctx, "sent")
}

func signUp(ctx context.Context, client *errand.Client, user int64) error {
	_, err := client.Enqueue(ctx, SendWelcome.With(Welcome{user}, errand.Delay(time.Hour)))
	return err
}

// t stands for the argument of a test function.
var t *testing.T

func ExampleRun() {
	outcome := errandtest.Run(t, SendWelcome, sendWelcome, Welcome{UserID: 42})
	if outcome.Err != nil {
		t.Fatal(outcome.Err)
	}
	if line := outcome.Log[0].Text; line != "sending user=42" {
		t.Errorf("logged %q", line)
	}
}

func ExampleAssertEnqueued() {
	client := errandtest.NewClient(t)
	if err := signUp(t.Context(), client, 42); err != nil {
		t.Fatal(err)
	}
	jobs := errandtest.AssertEnqueued(t, client, SendWelcome, Welcome{UserID: 42})
	if jobs[0].State != errand.Scheduled {
		t.Errorf("the mail is %s", jobs[0].State)
	}
}

func ExampleDrain() {
	synctest.Test(t, func(t *testing.T) {
		client := errandtest.NewClient(t)
		server := errand.NewServer(client, errand.ServerConfig{})
		SendWelcome.Handle(server, sendWelcome)
		if err := signUp(t.Context(), client, 42); err != nil {
			t.Fatal(err)
		}

		time.Sleep(time.Hour) // takes no real time
		errandtest.Drain(t, server)
		errandtest.AssertEnqueued(t, client, SendWelcome) // none is left
	})
}

func TestExamples(test *testing.T) {
	t = test
	ExampleRun()
	ExampleAssertEnqueued()
	ExampleDrain()
}
