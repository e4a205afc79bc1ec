package azurequeue

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/internal/dev/testserver"
)

// standInForAzure plays the identity endpoint, Microsoft Entra and the queue
// service. Its transport reaches nothing else, whatever host is asked for. A token
// tells how it was asked for, and a fetched message holds the host and the token.
func standInForAzure(t *testing.T) http.RoundTripper {
	token := func(w http.ResponseWriter, how ...string) {
		fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "expires_in": 3600, "resource": "https://storage.azure.com"}`, strings.Join(how, "/"))
	}
	routes := http.NewServeMux()
	routes.HandleFunc("/identity", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("client_id") == "unknown" {
			http.Error(w, "{\n\"message\": \"no such identity\"\n}", http.StatusBadRequest)
			return
		}
		token(w, "managed", r.FormValue("client_id")+r.FormValue("mi_res_id")+r.FormValue("object_id"))
	})
	routes.HandleFunc("/common/discovery/instance", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"tenant_discovery_endpoint": "https://entra.test/tenant/v2.0/.well-known/openid-configuration"}`)
	})
	routes.HandleFunc("/tenant/v2.0/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"issuer": "https://entra.test/tenant/v2.0", "authorization_endpoint": "https://entra.test/a", "token_endpoint": "https://entra.test/token"}`)
	})
	routes.HandleFunc("/token", func(w http.ResponseWriter, r *http.Request) {
		token(w, "entra", r.FormValue("client_id"), r.FormValue("client_secret")+r.FormValue("client_assertion"))
	})
	routes.HandleFunc("/orders/messages", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "<QueueMessagesList><QueueMessage><MessageId>1</MessageId><PopReceipt>1</PopReceipt><MessageText>%s %s</MessageText></QueueMessage></QueueMessagesList>",
			r.Host, r.Header.Get("Authorization"))
	})
	server := httptest.NewTLSServer(routes)
	t.Cleanup(server.Close)

	t.Chdir(t.TempDir())
	testserver.UnsetAzureVariables(t)
	t.Setenv("IDENTITY_ENDPOINT", server.URL+"/identity")
	t.Setenv("IDENTITY_HEADER", rand.Text())
	t.Setenv("AZURE_AUTHORITY_HOST", "https://entra.test/")
	t.Setenv("PATH", "") // so that no tool of a developer's signs in
	return &http.Transport{
		DisableKeepAlives: true,
		TLSClientConfig:   &tls.Config{RootCAs: server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs, ServerName: "127.0.0.1"},
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
		},
	}
}

func TestIdentityBasedConnections(t *testing.T) {
	const shop = "shop.queue.core.windows.net Bearer "
	for _, c := range []struct{ settings, file, connection, want string }{
		{settings: "accountName=shop", want: shop + "managed/"},
		{settings: "QUEUESERVICEURI=https://own.test credential=ManagedIdentity clientId=c1", want: "own.test Bearer managed/c1"},
		{settings: "accountName=shop queueServiceUri=https://own.test clientId=c2", want: shop + "managed/c2"},
		{settings: "accountName=shop credential=managedidentity managedIdentityResourceId=r1", want: shop + "managed/r1"},
		{settings: "accountName=shop credential=managedidentity managedIdentityObjectId=o1", want: shop + "managed/o1"},
		{settings: "accountName=shop tenantId=tenant clientId=c3 clientSecret=hush", want: shop + "entra/c3/hush"},
		{settings: "accountName=shop credential=workloadidentity tenantId=tenant clientId=c4 tokenFilePath=assertion", want: shop + "entra/c4/signed"},
		{settings: "clientId=c5", file: `{"AzureWebJobsStorage": {"accountName": "shop", "clientId": "other"}}`, want: shop + "managed/c5"},
		{file: `{"Orders:accountName": "shop", "Orders:clientId": "c6"}`, connection: "Orders", want: shop + "managed/c6"},
		{settings: "accountName=shop clientId=c7", connection: "Storage", want: shop + "managed/c7"},

		{settings: "accountName=shop clientId=unknown", want: "no such identity"},
		{settings: "blobServiceUri=https://shop.blob.core.windows.net", want: "neither accountName nor queueServiceUri"},
		{settings: "accountName=shop;AccountKey=hush", want: "accountName is not"},
		{settings: "queueServiceUri=http://own.test", want: "queueServiceUri is not"},
		{settings: "accountName=shop credential=hush", want: "must be managedidentity or workloadidentity"},
		{settings: "accountName=shop clientSecret=hush", want: "needs tenantId and clientId"},
		{settings: "accountName=shop clientCertificate=hush", want: "AZURE_CLIENT_CERTIFICATE_PATH"},
		{settings: "accountName=shop clientId=a managedIdentityResourceId=b", want: "only one of"},
	} {
		t.Run(c.want, func(t *testing.T) {
			transport := standInForAzure(t)
			for setting := range strings.FieldsSeq(c.settings) {
				name, value, _ := strings.Cut(setting, "=")
				t.Setenv("AzureWebJobsStorage__"+name, value)
			}
			check(t, os.WriteFile("appsettings.json", []byte(cmp.Or(c.file, "{}")), 0o600))
			check(t, os.WriteFile("assertion", []byte("signed"), 0o600))
			var batch []delivery
			_, source, err := Config{Queue: "orders", Connection: c.connection, Transport: transport}.open()
			if err == nil {
				batch, err = source.fetch(t.Context(), 1, time.Second)
			}
			if err == nil && batch[0].text != c.want {
				t.Errorf("the service saw %q", batch[0].text)
			}
			if err != nil && (!strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hush") || strings.Contains(err.Error(), "\n")) {
				t.Error(err)
			}
		})
	}
}
