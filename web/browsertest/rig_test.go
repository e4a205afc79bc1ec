package browsertest

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/errand/errand"
	"github.com/errand/errand/script"
	"github.com/errand/errand/store"
	"github.com/errand/errand/web"
)

const (
	adminToken  = "the-admin-token"
	viewerToken = "the-viewer-token"
	viewerZone  = "Asia/Tokyo"
	patience    = 2 * time.Minute
)

var quiet = slog.New(slog.DiscardHandler)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site serves a store's dashboard behind a proxy that strips /ops/jobs, and returns its address.
func site(t *testing.T, s store.Store) (*errand.Client, string) {
	client := errand.NewClient(s)
	handler, err := web.New(client, web.Config{Token: adminToken, ViewerToken: viewerToken, Scripts: script.NewClient(client), Logger: quiet})
	check(t, err)
	backend := httptest.NewServer(handler)
	t.Cleanup(backend.Close)
	target, err := url.Parse(backend.URL)
	check(t, err)
	proxy := httptest.NewServer(http.StripPrefix("/ops/jobs", &httputil.ReverseProxy{
		Rewrite:  func(r *httputil.ProxyRequest) { r.SetURL(target) },
		ErrorLog: slog.NewLogLogger(quiet.Handler(), slog.LevelError),
	}))
	t.Cleanup(proxy.Close)
	return client, proxy.URL + "/ops/jobs"
}

func work(t *testing.T, client *errand.Client, config errand.ServerConfig) *errand.Server {
	config.Logger, config.Lease, config.StopGrace = quiet, time.Minute, time.Millisecond
	server := errand.NewServer(client, config)
	check(t, server.Start(t.Context()))
	done := make(chan error)
	go func() { done <- server.Run(t.Context()) }()
	t.Cleanup(func() { check(t, <-done) })
	return server
}

// program returns the path of a program that a test needs.
func program(t *testing.T, name string) string {
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("ERRAND_REQUIRE_SERVERS") == "" {
		t.Skipf("there is no %s on PATH; install it with: apt-get install %[1]s", name)
	}
	check(t, err)
	return path
}

func profile(t *testing.T) string {
	dir, err := os.MkdirTemp("", "errand-browser") //nolint:usetesting // a browser's helpers may outlive it, and TempDir then fails
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// A driver works one tab of a browser, with real input.
type driver interface {
	navigate(url string) error
	evaluate(promise string) (string, error)
	clicks(x, y float64, n int, gap time.Duration) error
	keys(text string) error
}

// A starter starts a browser that complains of each error in its console.
type starter func(t *testing.T, complain func(string)) driver

// complaints fails the test for each one that holds no expected text.
func complaints(t *testing.T, expected ...string) func(string) {
	return func(text string) {
		if !slices.ContainsFunc(expected, func(e string) bool { return strings.Contains(text, e) }) {
			t.Errorf("in the console: %s", text)
		}
	}
}

type browser struct {
	t      *testing.T
	driver driver
	root   string

	lastBox    box
	lastClick  time.Time
	clicksTook time.Duration
}

type box struct{ Left, Top, Right, Bottom float64 }

// open starts Chromium. Any error in its console fails the test, unless it holds an expected text.
func open(t *testing.T, root string, expected ...string) *browser {
	return &browser{t: t, driver: startChromium(t, complaints(t, expected...)), root: root}
}

// do is for what only Chromium is asked to do.
func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	check(b.t, b.driver.(chromium).do(steps...))
}

func (b *browser) visit(path string) {
	b.t.Helper()
	check(b.t, b.driver.navigate(b.root+path))
}

// until waits for a JavaScript condition, also across navigations.
func (b *browser) until(condition string) {
	b.t.Helper()
	for start := time.Now(); ; time.Sleep(25 * time.Millisecond) {
		got, err := b.driver.evaluate(`(async () => String(document.readyState === "complete" && Boolean(` + condition + `)))()`)
		if got == "true" {
			return
		}
		if time.Since(start) > patience {
			b.t.Fatalf("never true: %s\n%v\nthe page says:\n%s", condition, err, b.eval("document.body.innerText"))
		}
	}
}

func (b *browser) see(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf("document.querySelector(%q)?.checkVisibility() && document.querySelector(%[1]q).innerText.includes(%q)", selector, text))
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.clicks(selector, 1, 0)
}

func (b *browser) clicks(selector string, n int, gap time.Duration) {
	b.t.Helper()
	target := fmt.Sprintf("document.querySelector(%q)", selector)
	b.until(target + "?.checkVisibility() && !" + target + ".ariaBusy")
	var at box
	check(b.t, json.Unmarshal([]byte(b.eval(target+`.scrollIntoView({block: "nearest"}), JSON.stringify(`+target+".getClientRects()[0])")), &at))
	x, y := (at.Left+at.Right)/2, (at.Top+at.Bottom)/2
	// Like a person, it does not click on the same spot so soon that it makes a double click.
	if last := b.lastBox; x >= last.Left && x <= last.Right && y >= last.Top && y <= last.Bottom {
		time.Sleep(time.Until(b.lastClick.Add(700 * time.Millisecond)))
	}
	start := time.Now()
	check(b.t, b.driver.clicks(x, y, n, gap))
	b.lastBox, b.lastClick, b.clicksTook = at, time.Now(), time.Since(start)
}

func (b *browser) typeIn(selector, keys string) {
	b.t.Helper()
	b.until(fmt.Sprintf("document.querySelector(%q)?.checkVisibility()", selector))
	b.eval(fmt.Sprintf("document.querySelector(%q).focus()", selector))
	check(b.t, b.driver.keys(keys))
}

func (b *browser) eval(expression string) string {
	b.t.Helper()
	value, err := b.driver.evaluate("(async () => String(await (" + expression + ")))()")
	check(b.t, err)
	return value
}
