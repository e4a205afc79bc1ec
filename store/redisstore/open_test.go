package redisstore_test

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/errand/errand/internal/testserver"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/redisstore"
)

func TestOpenSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	server, stopped := testserver.SharedRedis(t), testserver.StartRedis(t)
	stopped.Stop()
	silent := testserver.StartProxy(t, server.Addr)
	silent.Partition()
	evicting := testserver.StartRedis(t, "maxmemory-policy=allkeys-lru", "rename-command=CONFIG ")
	replica := testserver.StartRedis(t, "replicaof="+strings.Replace(stopped.Addr, ":", " ", 1))

	for _, c := range []struct{ name, url, want string }{
		{"wrong password", "redis://:hunter2@" + server.Addr, "wrong or missing user name or password"},
		{"no password", "redis://" + server.Addr, "wrong or missing user name or password"},
		{"nothing listens", "redis://:hunter2@" + stopped.Addr, "cannot reach Redis " + stopped.Addr},
		{"nothing answers", "redis://:hunter2@" + silent.Addr + "?read_timeout=50ms", "cannot reach"},
		{"no TLS", "rediss://:hunter2@" + server.Addr + "?dial_timeout=50ms&dialer_retries=1", "cannot reach"},
		{"other scheme", "http://:hunter2@" + stopped.Addr, "must start with redis://"},
		{"no host", "redis://:hunter2", "invalid Redis URL"},
		{"slash in password", "redis://:1/hunter2@" + stopped.Addr, "percent-encode"},
		{"question mark in password", "redis://:1?hunter2@" + stopped.Addr, "percent-encode"},
		{"hash in password", "redis://:1#hunter2@" + stopped.Addr, "percent-encode"},
		{"percent in password", "redis://:%hunter2@" + stopped.Addr, "percent-encode"},
		{"unknown parameter", stopped.URL + "?password=hunter2", "unexpected option: password"},
		{"database name", "redis://:hunter2@" + stopped.Addr + "/jobs", "invalid database number"},
		{"database out of range", server.URL + "?db=99", "DB index is out of range"},
		{"empty prefix", server.URL + "?prefix=", "must not be empty"},
		{"brace in prefix", server.URL + "?prefix=a}b", "braces"},
		{"evicting", evicting.URL, "maxmemory-policy is allkeys-lru"},
		{"replica", replica.URL, "is a replica"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := redisstore.Open(t.Context(), c.url)
			wantError(t, err, c.want)
			for _, password := range []string{"hunter2", server.Password, stopped.Password, evicting.Password, replica.Password} {
				if strings.Contains(err.Error(), password) {
					t.Errorf("the error shows the password: %v", err)
				}
			}
		})
	}

	t.Run("deadline", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		_, err := redisstore.Open(ctx, "redis://"+silent.Addr+"?read_timeout=1h")
		wantError(t, err, "cannot reach")
	})
}

func TestOpenClient(t *testing.T) {
	server := testserver.SharedRedis(t)
	client := connect(t, server.RedisEndpoint)
	s := openClient(t, client)
	if traits := s.Traits(); !traits.InMemory || !strings.Contains(traits.Name, server.Addr) || strings.Contains(traits.Name, server.Password) {
		t.Errorf("the traits are %+v", traits)
	}
	must(t, s.Close())
	must(t, client.Ping(t.Context()).Err())

	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"only": server.Addr}, Password: server.Password})
	defer ring.Close()
	_, err := redisstore.OpenClient(t.Context(), ring)
	wantError(t, err, "redis.Ring")
	_, err = redisstore.OpenClient(t.Context(), nil)
	wantError(t, err, "nil")
}

func TestPrefixesKeepStoresApart(t *testing.T) {
	server, prefix := testserver.SharedRedis(t), testserver.NewSchema()
	url := server.URL + "?prefix=" + prefix
	_, err := redisstore.Open(t.Context(), url, redisstore.MustExist())
	wantError(t, err, "holds no errand store")
	if keys := connect(t, server.RedisEndpoint).Keys(t.Context(), "{"+prefix+"}*").Val(); len(keys) > 0 {
		t.Fatalf("MustExist created %q", keys)
	}

	insert(t, open(t, url), newJobs(1))
	same := open(t, server.URL, redisstore.Prefix(prefix), redisstore.MustExist())
	other := open(t, url, redisstore.Prefix(prefix+":other"))
	if inSame, inOther := list(t, same, store.Query{}), list(t, other, store.Query{}); len(inSame) != 1 || len(inOther) != 0 {
		t.Errorf("%d jobs under the same prefix and %d under another", len(inSame), len(inOther))
	}
}

func TestNewerFormats(t *testing.T) {
	server, prefix := testserver.SharedRedis(t), testserver.NewSchema()
	client, url := connect(t, server.RedisEndpoint), server.URL+"?prefix="+prefix
	must(t, client.HSet(t.Context(), "{"+prefix+"}:format", "version", 2, "oldest", 1).Err())
	s := open(t, url)
	must(t, s.Commit(t.Context(), store.Change{PutJobs: newJobs(1)}))

	must(t, client.HSet(t.Context(), "{"+prefix+"}:format", "version", 3, "oldest", 2).Err())
	_, err := redisstore.Open(t.Context(), url)
	wantError(t, err, "a newer errand")
	wantError(t, s.Commit(t.Context(), store.Change{PutJobs: newJobs(1)}), "a newer errand")
}

func TestWarnings(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))

	for _, c := range []struct {
		name     string
		settings []string
		rules    string
		want     string
	}{
		{name: "durable", settings: []string{"maxmemory-policy=volatile-lru", "rename-command=CONFIG "}},
		{name: "nothing persisted", settings: []string{"appendonly=no"}, want: "persists nothing"},
		{name: "snapshots", settings: []string{"appendonly=no", "save=60 1"}, want: "last snapshot"},
		{name: "no CONFIG", settings: []string{"appendonly=no", "rename-command=CONFIG "}, want: "no append-only file"},
		{name: "least rights", rules: "-@dangerous +info"},
		{name: "no INFO", rules: "-@dangerous", want: "settings are unchecked"},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := testserver.StartRedis(t, c.settings...)
			if c.rules != "" {
				rules := strings.Fields("resetkeys ~{errand}:* resetchannels &{errand}:* " + c.rules)
				must(t, connect(t, server.RedisEndpoint).ACLSetUser(t.Context(), "default", rules...).Err())
			}
			log.Reset()
			s := open(t, server.URL)
			warnings, err := s.Check(t.Context())
			must(t, err)
			for _, said := range []string{strings.Join(warnings, ""), log.String()} {
				if !strings.Contains(said, c.want) || c.want == "" && said != "" {
					t.Errorf("the store said %q; want %q", said, c.want)
				}
			}
			insert(t, s, newJobs(1))
			must(t, s.Commit(t.Context(), store.Change{PutJobs: ended(claim(t, s, 1), succeeded)}))
		})
	}
}

func TestCheckSeesALaterChangeOfPolicy(t *testing.T) {
	server := testserver.StartRedis(t)
	s := open(t, server.URL)
	must(t, connect(t, server.RedisEndpoint).ConfigSet(t.Context(), "maxmemory-policy", "allkeys-random").Err())
	if warnings, err := s.Check(t.Context()); err != nil || len(warnings) != 1 || !strings.Contains(warnings[0], "noeviction") {
		t.Errorf("Check returned %q, %v", warnings, err)
	}
}
