package browsertest

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/store/memstore"
	"github.com/errand/errand/web"
)

type order struct {
	ID   int64  `json:"id"`
	Note string `json:"note,omitzero"`
	Key  string `json:"key,omitzero" errand:"secret"`
}

const (
	bigID  = 1970670598291982290
	markup = `<img src=x onerror=alert(1)>`
)

var ship = errand.Define[order]("ship", errand.Retries(0))

func enqueue(t *testing.T, client *errand.Client, n int, request errand.Request) errand.ID {
	ids, err := client.EnqueueMany(t.Context(), slices.Repeat([]errand.Request{request}, n))
	check(t, err)
	return ids[0]
}

func (b *browser) expect(expression, want string) {
	b.t.Helper()
	if got := b.eval(expression); got != want {
		b.t.Errorf("%s is %q, want %q", expression, got, want)
	}
}

func TestMendAFailedJob(t *testing.T) {
	client, root := site(t, teststore.Open(t, filepath.Join(t.TempDir(), "errand.db")))
	b := open(t, root)
	var mended atomic.Bool
	finish := make(chan struct{})
	ship.Handle(work(t, client, errand.ServerConfig{}), func(ctx context.Context, o order) error {
		if !mended.Load() {
			errand.Logger(ctx).Warn("the printer said " + markup + "\x1b")
			return errors.New("no label for " + o.Note)
		}
		errand.Logger(ctx).Info("printing again")
		errand.SetProgress(ctx, 3, 4, "nearly there")
		select {
		case <-finish:
		case <-ctx.Done():
		}
		return errand.SetResult(ctx, o.ID)
	})
	id := enqueue(t, client, 1, ship.With(order{ID: bigID, Note: "Lisbon", Key: "hunter2"}))
	enqueue(t, client, 3, ship.With(order{Note: "Oslo"}))

	b.visit("/signin")
	b.typeIn("[name=name]", "night shift")
	b.typeIn("[name=token]", adminToken+kb.Enter)
	b.see("#attention", "4 ship jobs failed")
	b.until(`document.querySelectorAll("errand-chart canvas").length === 3`)
	b.click("#counts .failed")
	b.see("#toolbar", "4 jobs")
	b.eval(`document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "/", bubbles: true}))`)
	b.do(chromedp.KeyEvent("lisbon" + kb.Enter))
	b.until(`location.search === "?state=failed&q=lisbon" && document.querySelectorAll("#jobs tr[id]").length === 1`)
	b.click("#jobs .job a")
	b.see("#log", "the printer said "+markup+"␛")
	b.eval(`navigator.clipboard.writeText = async (text) => { window.copied = text }`)
	b.click("#args [data-copy]")
	b.see("#toast", "Copied")
	b.expect("copied", "{\n  \"id\": 1970670598291982290,\n  \"note\": \"Lisbon\",\n  \"key\": \"********\"\n}")

	mended.Store(true)
	b.click("#requeue")
	b.see("#log", "printing again")
	b.see("#progress", "nearly there")
	close(finish)
	b.see("h1", "Succeeded")
	b.see("#result", fmt.Sprint(bigID))
	b.see("#timeline", "requeued by night shift (admin token)")
	b.click("#requeue")
	b.see("#aside", "Copy of")
	b.see("#result", fmt.Sprint(bigID))
	b.click("#delete")
	b.click("#ask-yes")
	b.see("#toolbar", "4 jobs")
	b.see("#job-"+id.String(), "Succeeded")

	b.visit("/failures")
	b.click("[data-bulk=requeue]")
	b.see("#ask", "Requeue 3 jobs?")
	b.click("#ask-yes")
	b.see("main", "Nothing has failed")
	b.click("[aria-label='Sign out']")
	b.see("h1", "Sign in")
}

func TestSchedulesAndQueues(t *testing.T) {
	client, root := site(t, memstore.New())
	b := open(t, root, "422")
	const name = "reports/yearly"
	ship.Handle(work(t, client, errand.ServerConfig{}), func(context.Context, order) error { return nil })
	check(t, client.SetSchedule(t.Context(), errand.Schedule{Name: name, Spec: "@every 999h", Request: ship.With(order{Key: "hunter2"})}))
	stored := func() errand.ScheduleInfo {
		s, err := client.Schedule(t.Context(), name)
		check(t, err)
		return s
	}
	b.visit(web.SignInPath(adminToken))
	b.click("#side [href=schedules]")
	b.click("[data-call*=trigger]")
	b.see("#list", "Succeeded")
	b.click("[data-call*=pause]")
	b.see("#list", "Paused")
	if s := stored(); !s.Paused || s.LastRun.IsZero() {
		t.Errorf("the schedule is %+v, want it triggered and paused", s)
	}

	b.click("#list .name a")
	edit := func(field, value string) {
		b.eval(fmt.Sprintf(`document.querySelector("#edit [name=%s]").value = %q`, field, value))
		b.click("#edit .primary")
	}
	b.click("[data-open=edit]")
	edit("spec", "61 * * * *")
	b.see("#edit [role=alert]", "61")
	edit("spec", "0 8 1 1 *")
	b.see(".crumbs", "0 8 1 1 *")
	if args := string(stored().Request.Args()); args != `{"id":0,"key":"hunter2"}` {
		t.Errorf("an edit of the time left the arguments %s", args)
	}
	b.click("[data-open=edit]")
	edit("spec", "0 0 30 2 *")
	b.see("#toast", "Saved, but its cron text names no date that exists")
	b.see("#warning", "no date that exists")
	b.click("[data-open=edit]")
	edit("args", `{"id":`)
	b.see("#edit [role=alert]", "“Arguments” needs complete JSON")
	edit("args", fmt.Sprintf(`{"id":%d}`, bigID))
	b.see("#args", fmt.Sprint(bigID))
	b.click("#delete")
	b.click("#ask-yes")
	b.see("main", "No schedules")

	b.visit("/queues")
	b.click("[data-call*=pause]")
	b.see("#list", "Paused")
	b.visit("/")
	b.click("#attention [data-call*=resume]")
	b.see("#attention", "All is well")
}

func TestLiveList(t *testing.T) {
	faulty := newFaultyStore()
	client, root := site(t, faulty)
	b := open(t, root, "503")
	const rows = `document.querySelectorAll("#jobs tr[id]").length`
	needle := enqueue(t, client, 1, ship.With(order{Note: "needle"}))
	enqueue(t, client, 1199, ship.With(order{}))
	b.visit(web.SignInPath(adminToken))
	b.visit("/jobs")

	b.typeIn("[name=q]", "half typed")
	b.eval("scrollTo(0, 600)")
	enqueue(t, client, 1, ship.With(order{}, errand.Delay(time.Hour)))
	b.see("#toolbar", "1,201 jobs")
	b.expect(`scrollY >= 600 && document.activeElement.value`, "half typed")

	b.click("#jobs tr:nth-child(50) [name=id]")
	b.eval("window.before = [scrollY, ticked()[0].value].join()")
	enqueue(t, client, 60, ship.With(order{}, errand.Delay(time.Hour)))
	b.see("#tabs .scheduled", "61")
	b.expect("[scrollY, ticked()[0].value].join() === before", "true")
	b.click("[data-bulk=cancel]")
	b.see("#ask", "Cancel 1 job?")
	b.click("#ask-yes")
	b.see("#tabs .cancelled", "1")
	b.see("#toolbar", "1,261 jobs")

	b.eval(`getSelection().selectAllChildren(document.querySelector("#toolbar h2"))`)
	enqueue(t, client, 1, ship.With(order{}))
	b.eval("new Promise((resolve) => setTimeout(resolve, 1100)).then(() => refresh(false))") // past the cached counts
	b.expect("getSelection()", "1,261 jobs")
	b.click(".more a")
	b.until(rows + " === 100")

	faulty.slow.Store(true)
	b.visit("/jobs?q=needle")
	b.see("#job-"+needle.String(), "needle")
	b.until(`!document.querySelector(".more a") && ` + rows + " === 1")
	faulty.slow.Store(false)

	b.visit("/jobs")
	faulty.down.Store(true)
	b.see("#trouble", "The store is not answering")
	b.visit("/jobs")
	b.see("h1", "The store is down")
	faulty.down.Store(false)
	b.click("[data-bulk=delete]")
	b.see("#ask", "Delete 1,262 jobs?")
	b.click("#ask-yes")
	b.see("#toast", "Deleted 1,262 jobs")
	b.see("main", "No jobs yet")
}

func TestEveryPageFitsAPhone(t *testing.T) {
	client, root := site(t, memstore.New())
	b := open(t, root)
	long := fmt.Sprintf("%s%0150d", markup, 0)
	kind := errand.Define[order](long, errand.Retries(0), errand.Queue(long), errand.Tags(long))
	kind.Handle(work(t, client, errand.ServerConfig{Name: long}), func(context.Context, order) error { panic(long) })
	batch := errand.NewBatch(long)
	member := batch.Add(kind.With(order{Note: long}))
	id, err := client.EnqueueBatch(t.Context(), batch)
	check(t, err)
	check(t, client.SetSchedule(t.Context(), errand.Schedule{Name: "s", Spec: "@every 99h", Request: kind.With(order{})}))
	if job, _ := client.Wait(t.Context(), id); job == nil || job.State != errand.Failed {
		t.Fatalf("the batch is %+v, want it failed", job)
	}
	b.do(chromedp.EmulateViewport(360, 700))
	b.visit(web.SignInPath(viewerToken))
	for _, path := range []string{
		"/", "/jobs", "/jobs/" + id.String(), "/jobs/" + member.String(), "/failures", "/schedules", "/schedule?name=s", "/queues", "/servers", "/api",
		"/kinds", "/kind?name=" + url.QueryEscape(long),
	} {
		b.visit(path)
		if got := b.eval("[document.documentElement.scrollWidth <= innerWidth, document.images.length]"); got != "true,0" {
			t.Errorf("%s: fits, images = %s", path, got)
		}
		b.see(".who", "Viewer")
	}
	b.visit("/jobs/" + id.String())
	b.until(`$("#holding time").checkVisibility()`)
}

// faintBadges lists each tone whose badge, on each surface, has a contrast under 4.5 to 1.
const faintBadges = `(() => {
	const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
	const luminance = (...layers) => {
		for (canvas.fillStyle of layers) canvas.fillRect(0, 0, 1, 1);
		const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((v) => v / 255).map((v) => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
		return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
	};
	const tones = ["succeeded", "failed", "retrying", "running", "scheduled", "enqueued", "cancelled"];
	return ["page", "card", "sunk", "hover"].flatMap((surface) => tones.flatMap((tone) => {
		const badge = element("span", "state " + tone), under = document.body.appendChild(element("div", "", badge));
		under.style.backgroundColor = "var(--" + surface + ")";
		const [text, ground] = [luminance(getComputedStyle(badge).color), luminance(getComputedStyle(under).backgroundColor, getComputedStyle(badge).backgroundColor)];
		const contrast = Math.max(text / ground, ground / text);
		return contrast < 4.5 ? [tone + " on " + surface + ": " + contrast.toFixed(2)] : [];
	}));
})()`

func TestBadgesCanBeRead(t *testing.T) {
	_, root := site(t, memstore.New())
	b := open(t, root)
	b.visit(web.SignInPath(viewerToken))
	for _, theme := range []string{"light", "dark"} {
		b.eval(fmt.Sprintf("document.documentElement.dataset.theme = %q", theme))
		if faint := b.eval(faintBadges); faint != "" {
			t.Errorf("in the %s theme: %s", theme, faint)
		}
	}
}
