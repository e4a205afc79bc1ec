package redisstore_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/errand/errand/internal/dev/testserver"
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
	sentinel := testserver.StartSentinel(t, server)
	watched := "?master_name=" + testserver.SentinelMaster
	_, node := startCluster(t)
	secure := testserver.StartRedisWith(t, "hunter2", testserver.NewCertificate(t))
	byName := "rediss://:hunter2@" + strings.Replace(secure.Addr, "127.0.0.1", "localhost", 1)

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
		{"neither true nor false", server.URL + "?accept_data_loss=maybe", "true or false"},
		{"several hosts", "redis://:hunter2@127.0.0.1,127.0.0.1:1", "addr=HOST:PORT"},
		{"several hosts with ports", "redis://:hunter2@127.0.0.1:1,127.0.0.1:2", "addr=HOST:PORT"},
		{"no Cluster", server.URL + "?addr=" + server.Addr, "this is no Cluster"},
		{"database of a Cluster", "redis://:hunter2@" + node.Addr + "/3?addr=" + node.Addr, "only database 0"},
		{"wrong password for a Cluster", "redis://:hunter2@" + node.Addr + "?addr=" + node.Addr, "wrong or missing user name or password"},
		{"a Sentinel", sentinel.URL, "add master_name=NAME"},
		{"a Sentinel and a database", sentinel.URL + "?db=3", "add master_name=NAME"},
		{"Sentinels", sentinel.URL + "?addr=" + sentinel.Addr, "add master_name=NAME"},
		{"no Sentinel", server.URL + watched, "this is no Sentinel"},
		{"no Sentinel listens", stopped.URL + watched + "&dialer_retries=1", "cannot reach Redis primary/0 through Sentinel " + stopped.Addr},
		{"empty master name", sentinel.URL + "?master_name=", "must not be empty"},
		{"wrong master name", sentinel.URL + "?master_name=other", "check master_name"},
		{"wrong password for a Sentinel", "redis://:hunter2@" + sentinel.Addr + watched, "a Sentinel's password goes before its host"},
		{"wrong password for its primary", sentinel.URL + watched + "&password=hunter2", "the primary's in the password parameter"},
		{"ampersand in its password", sentinel.URL + watched + "&password=a&hunter2", "percent-encode"},
		{"reads from replicas", sentinel.URL + watched + "&route_randomly=true", "leave out route_randomly"},
		{"unknown authority", byName + "?dialer_retries=1", "unknown authority"},
		{"certificate for another host", strings.Replace(secure.URL, "localhost", "127.0.0.1", 1) + "&dialer_retries=1", "cannot validate certificate"},
		{"no such file", byName + "?tls_ca_file=missing.pem", "tls_ca_file: open missing.pem"},
		{"no certificate in the file", byName + "?tls_ca_file=" + secure.Certificate.KeyFile, "holds no PEM certificate"},
		{"certificate without a key", byName + "?tls_cert_file=" + secure.Certificate.File, "go together"},
		{"files without TLS", server.URL + "?tls_ca_file=ca.pem", "must start with rediss://"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := redisstore.Open(t.Context(), c.url)
			wantError(t, err, c.want)
			for _, password := range []string{"hunter2", server.Password, stopped.Password, evicting.Password, replica.Password, sentinel.Password, node.Password} {
				if strings.Contains(err.Error(), password) {
					t.Errorf("the error shows the password: %v", err)
				}
			}
		})
	}

	t.Run("own client for one server", func(t *testing.T) {
		_, err := redisstore.OpenClient(t.Context(), connect(t, node.RedisEndpoint))
		wantError(t, err, "use redis.NewClusterClient")
		_, err = redisstore.OpenClient(t.Context(), connect(t, sentinel.RedisEndpoint))
		wantError(t, err, "use redis.NewFailoverClient")
	})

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
	if inSame, inOther := list(t, same, everyJob, false), list(t, other, everyJob, false); len(inSame) != 1 || len(inOther) != 0 {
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
