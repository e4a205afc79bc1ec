package browsertest

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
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

type browser struct {
	t    *testing.T
	ctx  context.Context
	root string
}

// open starts a browser. Any error in its console fails the test, unless it holds an expected text.
func open(t *testing.T, root string, expected ...string) *browser {
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("ERRAND_REQUIRE_SERVERS") == "" {
		t.Skip("there is no chromium on PATH; install it with: apt-get install chromium")
	}
	check(t, err)
	profile, err := os.MkdirTemp("", "errand-chromium") //nolint:usetesting // its helpers may outlive it, and TempDir then fails
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(profile) })
	ctx, stopAllocator := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.UserDataDir(profile), chromedp.WindowSize(1280, 800), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WSURLReadTimeout(patience))...)
	t.Cleanup(stopAllocator)
	ctx, stopBrowser := chromedp.NewContext(ctx)
	messages, read := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(read)
		for m, err := range messages {
			if err != nil {
				return
			}
			wrong := m.IsException() || m.Type == "error" || m.Type == "warning"
			for _, text := range expected {
				wrong = wrong && !strings.Contains(m.Text, text)
			}
			if wrong {
				t.Errorf("in the console: %s (%s:%d)", m.Text, m.URL, m.Line+1)
			}
		}
	}()
	t.Cleanup(func() { stopBrowser(); <-read })
	return &browser{t, ctx, root}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	check(b.t, chromedp.Do(ctx, steps...))
}

func (b *browser) visit(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.root + path))
}

// until waits for a JavaScript condition, also across navigations.
func (b *browser) until(condition string) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	for {
		_, err := chromedp.Run(ctx, chromedp.Poll[bool](`document.readyState === "complete" && Boolean(`+condition+`)`,
			chromedp.WithPollingInterval(50*time.Millisecond)))
		if err == nil {
			return
		}
		if ctx.Err() != nil {
			b.t.Fatalf("never true: %s\n%v\nthe page says:\n%s", condition, err, b.eval("document.body.innerText"))
		}
	}
}

func (b *browser) see(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf("document.querySelector(%q)?.innerText.includes(%q)", selector, text))
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.until(fmt.Sprintf("document.querySelector(%q)?.checkVisibility()", selector))
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func (b *browser) typeIn(selector, keys string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(selector), keys))
}

func (b *browser) eval(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("(async () => String(await ("+expression+")))()", chromedp.EvalAwaitPromise))
	check(b.t, err)
	return value
}
