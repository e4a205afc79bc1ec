package testserver

import (
	"crypto/rand"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

const postgresUser, installPostgres = "errand", "apt-get install postgresql"

// Endpoint is a way to reach a PostgreSQL database as its superuser.
type Endpoint struct {
	Addr     string // host:port
	Password string
	URL      string
}

func newEndpoint(addr, password string) Endpoint {
	return Endpoint{addr, password, fmt.Sprintf("postgres://%s:%s@%s/postgres?sslmode=disable", postgresUser, password, addr)}
}

// Via returns the endpoint as reached through addr, such as a Proxy's.
func (e Endpoint) Via(addr string) Endpoint { return newEndpoint(addr, e.Password) }

// StoreURL returns a URL for pgstore that names a new schema, so that many
// tests can share one server.
func (e Endpoint) StoreURL() string { return e.URL + "&schema=" + NewSchema() }

// NewSchema returns a schema name that is not in use.
func NewSchema() string { return "test_" + strings.ToLower(rand.Text()) }

// Postgres is a PostgreSQL server with its default durability.
type Postgres struct {
	Endpoint
	process
}

// StartPostgres starts a server with the given settings, each "name=value".
func StartPostgres(tb TB, settings ...string) *Postgres {
	tb.Helper()
	dir, password := serverDir(tb), rand.Text()
	makeData(tb, dir, "initdb", "--username", postgresUser, "--auth", "scram-sha-256",
		"--pwfile", writeFile(tb, dir, "password", password), "--encoding", "UTF8", "--locale", "C")
	return runPostgres(tb, dir, password, settings)
}

// StartStandby starts a streaming replica of primary, which takes only reads.
func StartStandby(tb TB, primary *Postgres) *Postgres {
	tb.Helper()
	dir := serverDir(tb)
	makeData(tb, dir, "pg_basebackup", "--dbname", primary.URL, "--write-recovery-conf", "--checkpoint", "fast")
	return runPostgres(tb, dir, primary.Password, nil)
}

// makeData runs a program that fills a server's data folder.
func makeData(tb TB, dir, program string, args ...string) {
	tb.Helper()
	cmd := exec.Command(findProgram(tb, program, installPostgres), append(args, "--pgdata", filepath.Join(dir, "data"), "--no-sync")...)
	cmd.Dir = dir
	must(tb, confine(cmd, syscall.SIGKILL))
	if output, err := cmd.CombinedOutput(); err != nil {
		tb.Fatalf("%s: %v\n%s", program, err, output)
	}
}

func runPostgres(tb TB, dir, password string, settings []string) *Postgres {
	tb.Helper()
	postgres, port := findProgram(tb, "postgres", installPostgres), freePort(tb)
	args := []string{postgres, "-D", filepath.Join(dir, "data"), "-h", "127.0.0.1", "-p", strconv.Itoa(port), "-k", "", "-c", "max_connections=300"}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	// SIGQUIT skips the shutdown as SIGKILL does, but it also ends the backends.
	pg := &Postgres{newEndpoint(loopback(port), password), process{stopSignal: syscall.SIGINT, killSignal: syscall.SIGQUIT}}
	pg.launch(tb, dir, "is ready to accept", args...)
	return pg
}

// PgBouncer is a pooler in transaction mode, otherwise with default settings.
type PgBouncer struct {
	Endpoint
	process
}

// StartPgBouncer starts a pooler in front of pg.
func StartPgBouncer(tb TB, pg *Postgres) *PgBouncer {
	tb.Helper()
	program := findProgram(tb, "pgbouncer", "apt-get install pgbouncer")
	dir, port := serverDir(tb), freePort(tb)
	host, pgPort, _ := strings.Cut(pg.Addr, ":")
	users := writeFile(tb, dir, "users", fmt.Sprintf("%q %q\n", postgresUser, pg.Password))
	config := writeFile(tb, dir, "pgbouncer.ini", fmt.Sprintf(`[databases]
* = host=%s port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %s
pool_mode = transaction
`, host, pgPort, port, users))
	bouncer := &PgBouncer{Endpoint: pg.Via(loopback(port))}
	bouncer.launch(tb, dir, "process up", program, config)
	return bouncer
}
