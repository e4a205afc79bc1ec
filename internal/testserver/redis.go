package testserver

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"syscall"
)

// RedisEndpoint is a way to reach a Redis server as its default user.
type RedisEndpoint struct {
	Addr     string // host:port
	Password string
	URL      string
}

func newRedisEndpoint(addr, password string) RedisEndpoint {
	return RedisEndpoint{Addr: addr, Password: password, URL: fmt.Sprintf("redis://:%s@%s/0", password, addr)}
}

// Via returns the endpoint as reached through addr, such as a Proxy's.
func (e RedisEndpoint) Via(addr string) RedisEndpoint { return newRedisEndpoint(addr, e.Password) }

// StoreURL returns a URL for redisstore that names a new prefix, so that many
// tests can share one server.
func (e RedisEndpoint) StoreURL() string { return e.URL + "?prefix=" + NewSchema() }

// Redis is a Redis server that appends to its file, and syncs it each second.
type Redis struct {
	RedisEndpoint
	process
}

// StartRedis starts a server with the given settings, each "name=value".
func StartRedis(tb TB, settings ...string) *Redis {
	tb.Helper()
	program := findProgram(tb, "redis-server", "redis-server")
	port, password := freePort(tb), rand.Text()
	// The default port of a cluster's bus could be an outgoing connection's.
	busPort := port
	for busPort == port {
		busPort = freePort(tb)
	}
	args := []string{
		"--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--cluster-port", strconv.Itoa(busPort),
		"--requirepass", password, "--appendonly", "yes", "--appendfsync", "everysec", "--save", "",
	}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		args = append(append(args, "--"+name), strings.Split(value, " ")...)
	}
	r := &Redis{
		RedisEndpoint: newRedisEndpoint(loopback(port), password),
		process: process{
			tb: tb, dir: serverDir(tb), program: program, args: args, ready: "Ready to accept connections",
			stopSignal: syscall.SIGTERM, killSignal: syscall.SIGKILL,
		},
	}
	r.launch()
	return r
}

// SentinelMaster is the name under which a Sentinel knows its server.
const SentinelMaster = "primary"

// StartSentinel starts a Sentinel that watches r, and returns its address.
func StartSentinel(tb TB, r *Redis) (addr string) {
	tb.Helper()
	dir, port := serverDir(tb), freePort(tb)
	config := writeFile(tb, dir, "sentinel.conf", fmt.Sprintf(`bind 127.0.0.1
port %d
sentinel monitor %s %s 1
sentinel auth-pass %[2]s %[4]s
`, port, SentinelMaster, strings.Replace(r.Addr, ":", " ", 1), r.Password))
	sentinel := &process{
		tb: tb, dir: dir, program: r.program, args: []string{config, "--sentinel"}, ready: "+monitor",
		stopSignal: syscall.SIGTERM, killSignal: syscall.SIGKILL,
	}
	sentinel.launch()
	return loopback(port)
}

var sharedRedis *Redis // guarded by shared

// SharedRedis returns one server for all the tests of a package, which must not
// stop it. The package's TestMain defers StopShared.
func SharedRedis(tb TB) *Redis {
	tb.Helper()
	shared.Lock()
	defer shared.Unlock()
	if sharedRedis == nil {
		sharedRedis = StartRedis(sharedTB{tb})
		sharedTB{tb}.Cleanup(func() { sharedRedis = nil })
	}
	return sharedRedis
}
