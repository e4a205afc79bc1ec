package testserver

import (
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

// RedisEndpoint is a way to reach a Redis server as its default user.
type RedisEndpoint struct {
	Addr     string // host:port
	Password string
	URL      string
	// Certificate is nil unless the server speaks TLS.
	Certificate *Certificate
}

func newRedisEndpoint(addr, password string, c *Certificate) RedisEndpoint {
	e := RedisEndpoint{Addr: addr, Password: password, URL: fmt.Sprintf("redis://:%s@%s/0", password, addr), Certificate: c}
	if c != nil {
		_, port, _ := strings.Cut(addr, ":")
		files := url.Values{"tls_ca_file": {c.File}, "tls_cert_file": {c.File}, "tls_key_file": {c.KeyFile}}
		e.URL = fmt.Sprintf("rediss://:%s@localhost:%s/0?%s", password, port, files.Encode())
	}
	return e
}

// Via returns the endpoint as reached through addr, such as a Proxy's.
func (e RedisEndpoint) Via(addr string) RedisEndpoint {
	return newRedisEndpoint(addr, e.Password, e.Certificate)
}

// StoreURL returns a URL for redisstore that names a new prefix, so that many
// tests can share one server. More parameters can be appended after an &.
func (e RedisEndpoint) StoreURL() string {
	if e.Certificate != nil {
		return e.URL + "&prefix=" + NewSchema()
	}
	return e.URL + "?prefix=" + NewSchema()
}

// TLSConfig returns what a client needs, which is nil without TLS.
func (e RedisEndpoint) TLSConfig() *tls.Config {
	if e.Certificate == nil {
		return nil
	}
	return e.Certificate.Client.Clone()
}

// Redis is a Redis server that appends to its file, and syncs it each second.
type Redis struct {
	RedisEndpoint
	process
}

// StartRedis starts a server with the given settings, each "name=value".
func StartRedis(tb TB, settings ...string) *Redis {
	tb.Helper()
	return StartRedisWith(tb, rand.Text(), nil, settings...)
}

// StartRedisWith is StartRedis for servers that work together, and so share a
// password. With a certificate, the server speaks only TLS and asks clients for theirs.
func StartRedisWith(tb TB, password string, c *Certificate, settings ...string) *Redis {
	tb.Helper()
	port := freePort(tb)
	// The default port of a cluster's bus could be in use by an outgoing connection.
	busPort := port
	for busPort == port {
		busPort = freePort(tb)
	}
	args := []string{
		"--cluster-port", strconv.Itoa(busPort), "--masterauth", password, "--repl-diskless-sync-delay", "0",
		"--appendonly", "yes", "--appendfsync", "everysec", "--save", "",
	}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		args = append(append(args, "--"+name), strings.Split(value, " ")...)
	}
	return launchRedis(tb, port, password, c, "", "Ready to accept connections", args)
}

// SentinelMaster is the name under which a Sentinel knows its server.
const SentinelMaster = "primary"

// StartSentinel starts a Sentinel that watches r, and fails it over by itself
// after a second of silence. It has r's certificate and a password of its own.
func StartSentinel(tb TB, r *Redis) *Redis {
	tb.Helper()
	config := fmt.Sprintf(`sentinel monitor %s %s 1
sentinel auth-pass %[1]s %[3]s
sentinel down-after-milliseconds %[1]s 1000
sentinel failover-timeout %[1]s 3000
`, SentinelMaster, strings.Replace(r.Addr, ":", " ", 1), r.Password)
	return launchRedis(tb, freePort(tb), rand.Text(), r.Certificate, config, "+monitor", []string{"--sentinel"})
}

func launchRedis(tb TB, port int, password string, c *Certificate, config, ready string, args []string) *Redis {
	tb.Helper()
	program, dir := findProgram(tb, "redis-server", "apt-get install redis-server"), serverDir(tb)
	config += fmt.Sprintf("bind 127.0.0.1\nrequirepass %s\n", password)
	if c == nil {
		config += fmt.Sprintf("port %d\n", port)
	} else {
		config += fmt.Sprintf(`port 0
tls-port %d
tls-ca-cert-file %q
tls-cert-file %[2]q
tls-key-file %q
tls-replication yes
tls-cluster yes
`, port, c.File, c.KeyFile)
	}
	r := &Redis{RedisEndpoint: newRedisEndpoint(loopback(port), password, c)}
	r.launch(tb, dir, ready, append([]string{program, writeFile(tb, dir, "redis.conf", config)}, args...)...)
	return r
}
