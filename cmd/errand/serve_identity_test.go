//go:build linux

package main

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

// It needs Linux, where SSL_CERT_FILE has the binary trust the stand-in.
func TestTriggerSignsInWithAManagedIdentity(t *testing.T) {
	deleted := make(chan struct{})
	var once sync.Once
	azure := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/identity" && r.Header.Get("X-Identity-Header") == "proof" && r.FormValue("client_id") == "worker":
			fmt.Fprint(w, `{"access_token": "granted", "token_type": "Bearer", "expires_in": 3600}`)
		case r.Header.Get("Authorization") != "Bearer granted":
			w.WriteHeader(http.StatusForbidden)
		case r.Method == http.MethodDelete:
			w.WriteHeader(http.StatusNoContent)
			once.Do(func() { close(deleted) })
		default:
			var message string
			select {
			case <-deleted:
			default:
				message = "<QueueMessage><MessageId>1</MessageId><PopReceipt>1</PopReceipt><MessageText>b3JkZXIgNw==</MessageText></QueueMessage>"
			}
			fmt.Fprintf(w, "<QueueMessagesList>%s</QueueMessagesList>", message)
		}
	}))
	t.Cleanup(azure.Close)
	f := newFolder(t, "PATH=/usr/bin:/bin", "SSL_CERT_FILE=azure.pem", "IDENTITY_ENDPOINT="+azure.URL+"/identity", "IDENTITY_HEADER=proof",
		"AzureWebJobsStorage__queueServiceUri="+azure.URL+"/shop", "AzureWebJobsStorage__credential=managedidentity", "AzureWebJobsStorage__clientId=worker")
	f.check(os.WriteFile(filepath.Join(f.path, "azure.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: azure.Certificate().Raw}), 0o600))
	f.configure("commands: {ship: {run: cat}}\ntriggers: {orders: {command: ship}}")
	s := f.serve()
	<-deleted
	f.contains(f.run(0, "scripts", "logs", "-f", "ship"), "order 7")
	s.stop()
}
