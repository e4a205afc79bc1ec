package browsertest

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
)

type chromium struct{ ctx context.Context }

func startChromium(t *testing.T, complain func(string)) driver {
	ctx, stopAllocator := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program(t, "chromium")), chromedp.UserDataDir(profile(t)), chromedp.WindowSize(1280, 800), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.IgnoreCertErrors,
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Env("TZ="+viewerZone), chromedp.WSURLReadTimeout(patience))...)
	t.Cleanup(stopAllocator)
	ctx, stopBrowser := chromedp.NewContext(ctx)
	messages, read := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(read)
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.IsException() || m.Type == "error" || m.Type == "warning" {
				complain(m.Text + " (" + m.URL + ")")
			}
		}
	}()
	t.Cleanup(func() { stopBrowser(); <-read })
	return chromium{ctx}
}

func (c chromium) do(steps ...chromedp.Action[chromedp.Void]) error {
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	return chromedp.Do(ctx, steps...)
}

func (c chromium) navigate(url string) error { return c.do(chromedp.Navigate(url)) }
func (c chromium) keys(text string) error    { return c.do(chromedp.KeyEvent(text)) }

func (c chromium) evaluate(promise string) (string, error) {
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[string](promise, chromedp.EvalAwaitPromise))
}

// clicks gives each a count of one, as taps have, so that the page cannot rely on the browser to spot a double click.
func (c chromium) clicks(x, y float64, n int, gap time.Duration) error {
	for i, start := 0, time.Now(); i < n; i++ {
		at := start.Add(time.Duration(i) * gap)
		time.Sleep(time.Until(at))
		// A busy machine delays the click, but not the time that it bears.
		stamp := func(p *input.DispatchMouseEventParams) {
			p.Timestamp = input.TimeSinceEpoch(float64(at.UnixMilli()) / 1000)
		}
		if err := c.do(chromedp.MouseClickXY(x, y, stamp)); err != nil {
			return err
		}
	}
	return nil
}
