package browsertest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/errand/errand"
)

func (s scene) failingNow() {
	ship.Handle(work(s.t, s.client, errand.ServerConfig{}), func(_ context.Context, o order) error { return errors.New(o.Note) })
	fail := func(n int, text string) {
		enqueue(s.t, s.client, n, ship.With(order{Note: text}, errand.Retries(1), errand.Backoff(time.Hour, time.Hour)))
	}
	s.visit("/failures?kind=ship")
	s.see("main", "No ship job")
	fail(3, "order 1: status 503")
	fail(2, "order 2: status 503")
	fail(1, "order 3: status 401")
	s.until(`$$("#groups-retrying .tally").map((n) => n.textContent).join() === "5,1"`)
	s.click(".variants summary")
	s.eval("refresh(true)")
	s.see(".variants ul", "order 2: status 503")
	s.click("#groups-retrying [data-bulk=run]")
	s.see("#ask", "Run 5 jobs?")
	s.click("#ask-yes")
	s.see("#groups-failed .tally", "5")
	s.see("#groups-retrying .reason", "status 401")
	s.visit("/")
	s.see("#attention", "1 ship job failing and being retried")
}

func (s scene) kinds() {
	type parcel struct {
		ID      int64
		Note    string
		Fragile bool
		Sizes   []uint64
		Key     string `errand:"secret"`
		Wait    time.Duration
	}
	got := make(chan string, 10)
	kind := errand.Define[parcel]("parcel", errand.Retries(0))
	check(s.t, kind.Publish(s.t.Context(), s.client))
	kind.Handle(work(s.t, s.client, errand.ServerConfig{}), func(_ context.Context, p parcel) error {
		got <- fmt.Sprint(p)
		return errors.New("no room")
	})
	ran := func(want string) {
		s.see("h1", "Failed")
		if len(got) != 1 {
			s.t.Fatalf("%d jobs ran, want 1", len(got))
		}
		if args := <-got; args != want {
			s.t.Errorf("the handler got %s, want %s", args, want)
		}
	}
	s.visit("/kinds")
	s.click("#list .button")
	s.typeIn("[data-member=ID]", "1970670598291982291")
	s.typeIn("[data-member=Note]", `a "b"`)
	s.typeIn("[data-member=Key]", "hush")
	s.typeIn("[data-member=Wait]", "90s")
	s.typeIn("[data-member=Sizes]", "[18446744073709551615")
	s.click("#enqueue .primary")
	s.see("#enqueue [role=alert]", "“Sizes” needs complete JSON")
	s.typeIn("[data-member=Sizes]", "]")
	s.clicks("#enqueue .primary", 2, 150*time.Millisecond)
	s.click("#toast a")
	ran(`{1970670598291982291 a "b" false [18446744073709551615] hush 1m30s}`)

	s.click("#edit")
	s.expect(`document.documentElement.outerHTML.includes("hush")`, "false")
	s.eval(`$("[name=args]").value = $("[name=args]").value.replace("982291", "982293")`)
	s.click("#requeue-with .primary")
	s.see("#aside", "Copy of")
	ran(`{1970670598291982293 a "b" false [18446744073709551615] hush 1m30s}`)
}

func (s scene) manySchedules() {
	for i := range 120 {
		check(s.t, s.client.SetSchedule(s.t.Context(), errand.Schedule{Name: fmt.Sprintf("tenant-%03d", i), Spec: "@yearly", Request: ship.With(order{})}))
	}
	s.visit("/schedules")
	s.click("#more")
	s.until("shownRows() === 100")
	s.click("#rows > tr:nth-child(70) [data-call*=pause]")
	s.see("#rows > tr:nth-child(70)", "Resume")
	s.expect("shownRows()", "100")
	s.typeIn("#find input", "T-11"+kb.Enter)
	s.until("shownRows() === 10")
	s.see("#rows", "tenant-119")
}

func (s scene) retention() {
	config := errand.ServerConfig{Program: "archive", Logger: quiet, Retention: errand.Retention{Age: 90 * 24 * time.Hour}}
	check(s.t, errand.NewServer(s.client, config).Drain(s.t.Context()))
	s.visit("/servers")
	s.click("#retention button")
	s.see("#ask", "ended over 1 day ago (now kept for 90 days)")
	s.click("#ask-yes")
	s.see("#retention", "the defaults hold")
}
