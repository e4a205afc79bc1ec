package testserver

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"strconv"
)

// AzuriteAccount is the name of the one account that an Azurite has.
const AzuriteAccount = "errandtest"

// Azurite is the queue service of Microsoft's storage emulator. It keeps its data
// in memory, so a test makes an outage with a Proxy and not by stopping it.
type Azurite struct {
	Addr string // host:port
	Key  string
	process
}

// StartAzurite starts a server. Its files must be readable by any user.
func StartAzurite(tb TB) *Azurite {
	tb.Helper()
	program, port := findProgram(tb, "azurite-queue", "npm install --global --ignore-scripts azurite@3.35.0"), freePort(tb)
	a := &Azurite{Addr: loopback(port), Key: base64.StdEncoding.EncodeToString([]byte(rand.Text()))}
	a.launch(tb, serverDir(tb), "successfully listens", "env", "AZURITE_ACCOUNTS="+AzuriteAccount+":"+a.Key, program,
		"--queueHost", "127.0.0.1", "--queuePort", strconv.Itoa(port), "--inMemoryPersistence", "--disableTelemetry", "--silent", "--skipApiVersionCheck")
	return a
}

// Connection returns a connection string with the account's key.
func (a *Azurite) Connection() string { return a.ConnectionVia(a.Addr) }

// ConnectionVia is Connection for the server as reached through addr, such as a Proxy's.
func (a *Azurite) ConnectionVia(addr string) string {
	return fmt.Sprintf("AccountName=%s;AccountKey=%s;QueueEndpoint=http://%s/%[1]s", AzuriteAccount, a.Key, addr)
}
