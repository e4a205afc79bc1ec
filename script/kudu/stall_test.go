package kudu_test

import (
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/script"
	"github.com/errand/errand/script/kudu"
	"github.com/errand/errand/store/memstore"
	"github.com/errand/errand/web"
)

func TestBothAPIsBoundStallsInAServerWithNoTimeouts(t *testing.T) {
	const token = "Authorization: Bearer sesame\r\n"
	for _, route := range []string{"/api/triggeredwebjobs/greet", "/api/v1/scripts/triggered/greet?file=run.sh"} {
		head := "PUT " + route + " HTTP/1.1\r\nHost: x\r\nContent-Length: 10\r\nContent-Disposition: attachment; filename=run.sh\r\n"
		for _, c := range []struct{ name, headers, body, want string }{
			{"a stranger's stalled body", "", "", " 401 "},
			{"a stalled upload", token, "echo", "timeout"},
			{"a slow upload", token + "Connection: close\r\n", "echo hello", " 200 "},
		} {
			synctest.Test(t, func(t *testing.T) {
				conn := testserver.StartPipeServer(t, &http.Server{Handler: bothAPIs(t)}).Send(head + c.headers + "\r\n")
				for i := range c.body {
					time.Sleep(50 * time.Second)
					_, _ = io.WriteString(conn, c.body[i:i+1]) // the answer tells of a failure
				}
				_ = conn.SetDeadline(time.Now().Add(2 * time.Minute))
				if got, err := io.ReadAll(conn); err != nil || !strings.Contains(string(got), c.want) {
					t.Errorf("%s to %s: got %q and %v, want %q", c.name, route, got, err, c.want)
				}
			})
		}
	}
}

func bothAPIs(t *testing.T) http.Handler {
	client := errand.NewClient(memstore.New())
	dashboard, err := web.New(client, web.Config{Token: "sesame", Scripts: script.NewClient(client), Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	api, err := kudu.New(client, kudu.Config{Token: "sesame", Next: dashboard})
	if err != nil {
		t.Fatal(err)
	}
	return api
}
