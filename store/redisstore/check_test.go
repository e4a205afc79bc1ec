package redisstore_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/redisstore"
)

// logLines receives the default logger's lines.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

// captureLog is for tests that are not parallel.
func captureLog(t *testing.T) logLines {
	lines, before := make(logLines, 100), slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(lines, nil)))
	t.Cleanup(func() { slog.SetDefault(before) })
	return lines
}

// wantWarning checks that text is in the store's only warning, or that it has none if text is empty.
func wantWarning(t *testing.T, s store.Store, text string) {
	t.Helper()
	warnings, err := s.Check(t.Context())
	must(t, err)
	if text == "" && len(warnings) > 0 || text != "" && (len(warnings) != 1 || !strings.Contains(warnings[0], text)) {
		t.Errorf("Check returned %q; want %q", warnings, text)
	}
}

func TestNoStoreIsCreatedWhereARestartLosesJobs(t *testing.T) {
	for _, c := range []struct {
		name     string
		settings []string
		rules    []string
		risk     string
	}{
		{name: "nothing persisted", settings: []string{"appendonly=no"}, risk: "set appendonly yes, or add a replica"},
		{name: "snapshots", settings: []string{"appendonly=no", "save=60 1"}, risk: "set appendonly yes, or add a replica"},
		{name: "no CONFIG", settings: []string{"appendonly=no", "rename-command=CONFIG "}, risk: "set appendonly yes, or add a replica"},
		{name: "no INFO", rules: []string{"-@dangerous"}, risk: "give the user +info"},
	} {
		t.Run(c.name, func(t *testing.T) {
			log := captureLog(t)
			server := testserver.StartRedis(t, c.settings...)
			client := connect(t, server.RedisEndpoint)
			must(t, client.ACLSetUser(t.Context(), "default", c.rules...).Err())

			_, byURL := redisstore.Open(t.Context(), server.URL)
			_, declined := redisstore.Open(t.Context(), server.URL+"?accept_data_loss=false")
			_, byClient := redisstore.OpenClient(t.Context(), client)
			for _, err := range []error{byURL, declined, byClient} {
				wantError(t, err, c.risk)
				wantError(t, err, "accept_data_loss=true")
			}
			if keys, err := client.DBSize(t.Context()).Result(); keys > 0 || err != nil {
				t.Fatalf("the refusals left %d keys, %v", keys, err)
			}

			jobs := insert(t, open(t, server.URL+"?accept_data_loss=true"), newJobs(1))
			own, err := redisstore.OpenClient(t.Context(), client, redisstore.Prefix("own"), redisstore.AcceptDataLoss())
			must(t, err)
			defer own.Close()
			wantWarning(t, own, c.risk)
			if len(log) > 0 {
				t.Errorf("an accepted risk was logged: %s", <-log)
			}

			existing := open(t, server.URL)
			if len(log) != 1 || !strings.Contains(<-log, c.risk) {
				t.Error("opening an existing store did not log the risk once")
			}
			if got := claim(t, existing, 5); len(got) != len(jobs) {
				t.Errorf("claimed %d jobs from the existing store; want %d", len(got), len(jobs))
			}
		})
	}
}

func TestAnAppendOnlyFileOrAReplicaIsEnough(t *testing.T) {
	t.Parallel()
	managed := testserver.StartRedis(t, "maxmemory-policy=volatile-lru", "rename-command=CONFIG ")
	wantWarning(t, open(t, managed.URL), "")

	primary := testserver.StartRedis(t, "appendonly=no", "rename-command=CONFIG ")
	startReplica(t, primary)
	wantWarning(t, open(t, primary.URL), "before a replica has taken over")
}

func TestAClusterIsJudgedByTheStoresPrimary(t *testing.T) {
	t.Parallel()
	c := startFailoverCluster(t, nil, "appendonly=no")
	insert(t, open(t, c.voters[0].URL), newJobs(1))
	// This prefix is in slot 0, whose node has no replica.
	_, err := redisstore.Open(t.Context(), c.primary.URL+"?prefix=06S")
	wantError(t, err, "no append-only file and no replica")
}

func TestCheckSeesALaterChangeOfPolicy(t *testing.T) {
	server := testserver.StartRedis(t)
	s := open(t, server.URL)
	must(t, connect(t, server.RedisEndpoint).ConfigSet(t.Context(), "maxmemory-policy", "allkeys-random").Err())
	wantWarning(t, s, "noeviction")
}
