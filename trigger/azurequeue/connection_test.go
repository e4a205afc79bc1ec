package azurequeue

import (
	"errors"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/internal/dev/testserver"
)

const (
	hushKey = "hushhush+/hushhushhush=="
	hushSAS = "sv=2024-08-04&sp=rp&sig=hush%2Bhush%3D"
	keyed   = "AccountName=shop;AccountKey=" + hushKey
	cloud   = "https://shop.queue.core.windows.net"
)

var goodConnections = map[string]account{
	keyed: {cloud, "shop", hushKey, ""},
	"DefaultEndpointsProtocol=HTTP;" + keyed + ";EndpointSuffix=core.chinacloudapi.cn;": {"http://shop.queue.core.chinacloudapi.cn", "shop", hushKey, ""},
	" accountname = shop ;\r\n ACCOUNTKEY=" + hushKey + ";;\n":                          {cloud, "shop", hushKey, ""},
	keyed + ";BlobEndpoint=https://b/;QueueEndpoint=http://Box:81/shop/;FileEndpoint=":  {"http://box:81/shop", "shop", hushKey, ""},
	"QueueEndpoint=" + cloud + "/;SharedAccessSignature=?" + hushSAS:                    {cloud, "", "", hushSAS},
	"AccountName=shop;SharedAccessSignature=" + hushSAS:                                 {cloud, "shop", "", hushSAS},
	cloud + "/?" + hushSAS:       {cloud, "", "", hushSAS},
	cloud:                        {cloud, "", "", ""},
	"UseDevelopmentStorage=true": {"http://127.0.0.1:10001/devstoreaccount1", emulatorAccount, emulatorKey, ""},
	"usedevelopmentstorage=True;DevelopmentStorageProxyUri=https://azurite": {"https://azurite:10001/devstoreaccount1", emulatorAccount, emulatorKey, ""},
	"UseDevelopmentStorage=true;DevelopmentStorageProxyUri=http://[::1]:81": {"http://[::1]:81/devstoreaccount1", emulatorAccount, emulatorKey, ""},
}

var badConnections = map[string]string{
	";":               "needs AccountName or QueueEndpoint",
	hushKey:           "number 1",
	hushSAS:           "number 1",
	keyed + ";hush":   "number 3",
	`"` + keyed + `"`: "remove the quotes",
	"HushStorage":     "only a name",
	"Endpoint=sb://a.servicebus.windows.net/;SharedAccessKey=hush": "Service Bus",
	"https://shop.blob.core.windows.net/?" + hushSAS:               "another storage service",
	"${HUSH}":                                                      "not looked up",
	"@Microsoft.KeyVault(SecretUri=hush)":                          "not looked up",
	"AccountName=shop":                                             "needs AccountKey or SharedAccessSignature",
	"AccountName=shop;AccountKey=":                                 "empty AccountKey",
	"AccountName=shop;AccountKey=hushh":                            "not base64",
	"AccountName=shopAccountKey=hush":                              "AccountName that is not",
	"AccountName=shop AccountKey=hush":                             "semicolon",
	keyed + ";AccountKey=hush":                                     "AccountKey twice",
	keyed + ";EndpointSuffix=a.netsig=hush":                        "EndpointSuffix",
	keyed + ";DefaultEndpointsProtocol=ftp":                        "neither https nor http",
	keyed + ";QueueEndpoint=hush":                                  "QueueEndpoint",
	keyed + ";QueueEndpoint=https://u:hush@a.net":                  "QueueEndpoint",
	keyed + ";SharedAccessSignature=" + hushSAS:                    "more than one",
	keyed + ";UseDevelopmentStorage=true":                          "both UseDevelopmentStorage and AccountName",
	keyed + ";DevelopmentStorageProxyUri=http://a":                 "without UseDevelopmentStorage",
	"UseDevelopmentStorage=false":                                  "not true",
	"UseDevelopmentStorage=true;DevelopmentStorageProxyUri=hush":   "DevelopmentStorageProxyUri",
	"QueueEndpoint=" + cloud + ";AccountKey=hush":                  "without AccountName",
	"QueueEndpoint=" + cloud + "/SharedAccessSignature=" + hushSAS: "QueueEndpoint",
	"AccountName=shop;SharedAccessSignature=sv=hush":               "sig=",
	cloud + "/hush?" + hushSAS:                                     "another queue's",
	"http://box/" + strings.Repeat("a", 200) + "?" + hushSAS:       "the limit is 160",
}

func TestConnectionForms(t *testing.T) {
	for text, want := range goodConnections {
		if got, err := parseConnection(text); err != nil || got != want {
			t.Errorf("%q: got %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func TestAddress(t *testing.T) {
	for endpoint, want := range map[string]string{
		cloud:                        "shop.queue.core.windows.net/orders",
		cloud + "/orders":            "shop.queue.core.windows.net/orders",
		"http://box:81/shop/orders/": "box:81/shop/orders",
		"http://box:81/orders":       "box:81/orders/orders",
		"http://orders":              "orders/orders",
	} {
		if got, err := (Config{Queue: "orders", Connection: endpoint + "?" + hushSAS}).Address(); got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", endpoint, got, err, want)
		}
	}
}

func TestBadConfigIsRefusedWithoutItsSecret(t *testing.T) {
	cases := map[Config]string{
		{Queue: ""}:                                    "3 to 63",
		{Queue: "My-Queue"}:                            "lower-case",
		{Queue: "a--b"}:                                "hyphen",
		{Queue: "-ab"}:                                 "hyphen",
		{Queue: strings.Repeat("a", 64)}:               "3 to 63",
		{Queue: keyed}:                                 "goes in connection",
		{Queue: "abc", Encoding: "hex"}:                "base64 or plain",
		{Queue: "abc", Attempts: -1}:                   "attempts",
		{Queue: "abc", Backlog: -1}:                    "backlog",
		{Queue: "abc", Batches: 101}:                   "batches",
		{Queue: "abc", MaxPoll: 5}:                     "max-poll",
		{Queue: "abc", Visibility: time.Second / 2}:    "visibility",
		{Queue: "abc", Visibility: 8 * 24 * time.Hour}: "visibility",

		{Queue: "abc", Connection: keyed, Credential: fixedToken("hush")}:              "no key or signature",
		{Queue: "abc", Connection: "http://127.0.0.1", Credential: fixedToken("hush")}: "https",
	}
	for text, want := range badConnections {
		cases[Config{Queue: "abc", Connection: text}] = want
	}
	for config, want := range cases {
		if _, err := config.Address(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(strings.ToLower(err.Error()), "hush") {
			t.Errorf("%+v: got %v, want %q and no secret", config, err, want)
		}
	}
}

func FuzzConnection(f *testing.F) {
	for text := range goodConnections {
		f.Add(text)
	}
	for text := range badConnections {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		a, err := parseConnection(text)
		if err != nil {
			if strings.Contains(err.Error(), "hush") {
				t.Fatalf("the error quotes the string: %v", err)
			}
			return
		}
		if u, err := url.Parse(a.endpoint); err != nil || u.Hostname() == "" || strings.ContainsAny(a.endpoint, "=?#@&% ") {
			t.Fatalf("%q gives the endpoint %q", text, a.endpoint)
		}
		again := "QueueEndpoint=" + a.endpoint
		for name, value := range map[string]string{keyName: a.name, keyKey: a.key, keySAS: a.sas} {
			if value != "" {
				again += ";" + name + "=" + value
			}
		}
		if b, err := parseConnection(again); err != nil || a != b {
			t.Fatalf("%q gives %+v, which written out gives %+v, %v", text, a, b, err)
		}
		if _, err := a.service(nil, nil); err != nil {
			t.Fatalf("the client refuses %+v: %v", a, err)
		}
	})
}

func TestFindConnection(t *testing.T) {
	t.Chdir(t.TempDir())
	variables := []string{"AzureWebJobsStorage", "CUSTOMCONNSTR_AzureWebJobsStorage", "ConnectionStrings__AzureWebJobsStorage"}
	testserver.UnsetAzureVariables(t)
	t.Setenv("DOTNET_ENVIRONMENT", "")
	if _, err := (Config{Queue: "abc"}).Address(); !errors.Is(err, ErrNoConnection) {
		t.Errorf("with nothing set: %v", err)
	}
	expect := func(want string) {
		t.Helper()
		if got, _, err := findConnection(defaultConnection); got != want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
	write := func(name, text string) { check(t, os.WriteFile(name, []byte(text), 0o600)) }
	write("appsettings.json", bom+`{"Logging": {"LogLevel": {"Default": "Warning"}}, "AzureWebJobsStorage": "alone", /* */}`)
	expect("alone")
	write("appsettings.Test.json", `{"ConnectionStrings": {"Shop": "other", "azurewebjobsstorage": "overlay"}}`)
	t.Setenv("DOTNET_ENVIRONMENT", "Test")
	expect("overlay")
	for _, name := range variables {
		t.Setenv(name, name)
		expect(name)
	}
}

func TestDamagedSettingsFileIsNotQuoted(t *testing.T) {
	t.Chdir(t.TempDir())
	testserver.UnsetAzureVariables(t)
	for _, text := range []string{
		`{"AzureWebJobsStorage": "` + keyed + `\q"}`, `{"AzureWebJobsStorage": "` + keyed + "\n\"}", `{"AzureWebJobsStorage": hush}`,
		`{"AzureWebJobsStorage": ["hush"]}`, `{"ConnectionStrings": "hush"}`,
	} {
		check(t, os.WriteFile("appsettings.json", []byte(text), 0o600))
		if _, _, err := findConnection(defaultConnection); err == nil || !strings.Contains(err.Error(), "appsettings.json") || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: %v", text, err)
		}
	}
}
