package testserver

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// AzuriteAccount is the name of the one account that an Azurite has.
const AzuriteAccount = "errandtest"

// Azurite is the queue service of Microsoft's storage emulator. It keeps its data
// in memory, so an outage is a Proxy's to make.
type Azurite struct {
	Addr string // host:port
	Key  string
	process
}

// StartAzurite starts a server. Its files must be readable by any user.
func StartAzurite(tb TB) *Azurite {
	tb.Helper()
	program, err := exec.LookPath("azurite-queue")
	if err != nil {
		giveUp := tb.Skipf
		if os.Getenv(requireEnv) != "" {
			giveUp = tb.Fatalf
		}
		giveUp("azurite-queue was not found; install it with: npm install --global --ignore-scripts azurite@3.35.0")
	}
	port, key := freePort(tb), base64.StdEncoding.EncodeToString([]byte(rand.Text()))
	a := &Azurite{Addr: loopback(port), Key: key, process: process{
		tb: tb, dir: serverDir(tb), program: "env", ready: "successfully listens", stopSignal: syscall.SIGTERM, killSignal: syscall.SIGKILL,
		args: []string{
			"AZURITE_ACCOUNTS=" + AzuriteAccount + ":" + key, program, "--queueHost", "127.0.0.1", "--queuePort", strconv.Itoa(port),
			"--inMemoryPersistence", "--disableTelemetry", "--silent", "--skipApiVersionCheck",
		},
	}}
	a.launch()
	return a
}

// Connection returns a connection string with the account's key.
func (a *Azurite) Connection() string { return a.ConnectionVia(a.Addr) }

// ConnectionVia is Connection for the server as reached through addr, such as a Proxy's.
func (a *Azurite) ConnectionVia(addr string) string {
	return fmt.Sprintf("AccountName=%s;AccountKey=%s;QueueEndpoint=http://%s/%[1]s", AzuriteAccount, a.Key, addr)
}

var sharedAzurite *Azurite // guarded by shared

// SharedAzurite returns one server for all the tests of a package, which must not
// stop it. The package's TestMain defers StopShared.
func SharedAzurite(tb TB) *Azurite {
	tb.Helper()
	shared.Lock()
	defer shared.Unlock()
	if sharedAzurite == nil {
		sharedAzurite = StartAzurite(sharedTB{tb})
		sharedTB{tb}.Cleanup(func() { sharedAzurite = nil })
	}
	return sharedAzurite
}
