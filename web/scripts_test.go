//go:build unix

package web_test

import (
	"archive/zip"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"testing/iotest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/script"
	"github.com/errand/errand/web"
)

const (
	report = "/api/v1/scripts/triggered/Month%20end"
	worker = "/api/v1/scripts/continuous/worker"
)

// runScripts runs a server and its runner until the test's end.
func (r *rig) runScripts(config script.Config) {
	server := errand.NewServer(r.client, errand.ServerConfig{Logger: quiet, Lease: time.Minute})
	config.Dir, config.Logger = r.TempDir(), quiet
	runner, err := script.NewRunner(r.client, server, config)
	r.check(err)
	r.check(server.Start(r.Context()))
	r.check(runner.Start(r.Context()))
	done := make(chan error)
	go func() { done <- server.Run(r.Context()) }()
	go func() { done <- runner.Run(r.Context()) }()
	r.Cleanup(func() { r.check(<-done); r.check(<-done) })
}

// await polls, as the API's users do, since a script's status has no signal.
func (r *rig) await(path, text string) reply {
	r.Helper()
	for limit := time.After(time.Minute); ; {
		got := r.get(path)
		if strings.Contains(got.body, text) {
			return got
		}
		select {
		case <-limit:
			r.Fatalf("%s never had %q: %s", path, text, got.body)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// runScript returns the log of a run that has ended.
func (r *rig) runScript(path, body string) reply {
	r.Helper()
	id := r.call("POST "+path+"/run", body).is(200).id()
	return r.await("/api/v1/jobs/"+id.String()+"/log", `"done":true`)
}

// zipOf takes pairs of a name and a content.
func (r *rig) zipOf(files ...string) string {
	var out strings.Builder
	archive := zip.NewWriter(&out)
	for pair := range slices.Chunk(files, 2) {
		w, err := archive.Create(pair[0])
		r.check(err)
		_, err = io.WriteString(w, pair[1])
		r.check(err)
	}
	r.check(archive.Close())
	return out.String()
}

func TestScriptsAreAbsentUnlessConfigured(t *testing.T) {
	r := newRig(t)
	r.configure(web.Config{Token: adminToken})
	r.enqueue(errand.Define[order]("script:report").With(order{}))
	for _, page := range r.crawl() {
		page.lacks(`href="scripts`, "/scripts/")
	}
	r.call("GET /scripts", "").is(404)
	r.call("GET /api/v1/scripts", "").is(404)
	r.call("PUT "+report+"?file=run.sh", "echo hello").is(404)
}

func TestUploadRunRollBackAndDelete(t *testing.T) {
	r := newRig(t)
	r.runScripts(script.Config{Name: "alpha"})
	for _, changed := range []string{`"changed":true`, `"changed":false`} {
		r.call("PUT "+report+"?file=run.sh&schedule=0+0+0+1+1+*", `echo "first $2"`).is(200).has(changed, `"entry":"run.sh"`)
	}
	r.runScript(report, `{"arguments": "a \"$(b) c\""}`).has("first $(b) c")
	r.call("POST "+report+"/stop", "").is(204)
	r.await(report, `"runnable":true`).has(`"stopped":true`, `"paused":true`, `"server":"alpha"`)
	r.call("POST "+report+"/rollback", "").is(409).has("no previous version")

	second := r.zipOf(`app\run.sh`, "echo second; exit 3", `app\settings.job`, `{"env": {"KEY": "`+secret+`"}}`)
	r.call("PUT "+report+"?file=app.ZIP", second).is(200).lacks(secret)
	r.runScript(report, "").has("second")
	r.get(report+"/runs").has(`"exit_code":3`, `"exit_code":0`, `"trigger":"admin token"`)
	r.get(report + "/log?from=-1000").has("second").lacks("first")
	for _, page := range r.crawl() {
		page.lacks(secret)
	}
	r.call("POST "+report+"/rollback", "").is(200)
	r.runScript(report, "").has("first")

	r.call("DELETE "+report, "").is(204)
	r.call("GET "+report, "").is(404).has("there is no script")
	r.get("/api/v1/scripts").has(`"scripts":[]`)
}

func TestContinuousScript(t *testing.T) {
	r := newRig(t)
	r.runScripts(script.Config{Name: "alpha"})
	r.runScripts(script.Config{Name: "beta"})
	const loop = `echo at work; until [ -e "$WEBJOBS_SHUTDOWN_FILE" ]; do sleep 0.05; done`
	r.call("PUT "+worker+"?file=run.sh&scale=single", loop).is(200).has(`"is_singleton":true`)
	r.await(worker, "InactiveInstance").lacks(`"previous"`)
	r.await(worker+"/log?from=-4096", `"text":"at work","server":"`)
	r.get("/scripts/continuous/worker/log").has("] at work")

	r.call("POST "+worker+"/scale?to=all", "").is(200).has(`"changed":true`).lacks("is_singleton")
	r.call("POST "+worker+"/scale?to=all", "").is(200).has(`"changed":false`)
	r.await("/scripts", "on 2 servers")
	r.call("POST "+worker+"/run", "").is(409).has("is continuous")
	r.call("POST "+worker+"/stop", "").is(204)
	r.await(worker, `"status":"Stopped","runnable"`)
	r.call("POST "+worker+"/start", "").is(204)
	r.await(worker, `"status":"Running","runnable"`)
}

func TestScaleKeepsOtherSettings(t *testing.T) {
	r := newRig(t)
	for _, settings := range []string{"", `{"host": "alpha", /* why */ "is_singleton": false}`} {
		r.call("PUT "+worker+"?file=a.zip", r.zipOf("run.sh", "true", "settings.job", settings)).is(200)
		r.call("POST "+worker+"/scale?to=single", "").is(200).has(`"is_singleton":true`)
	}
	r.get(worker).has(`"is_singleton":true,"host":"alpha"`)
}

func TestRefusedUploadsChangeNothing(t *testing.T) {
	r := newRig(t)
	r.call("PUT "+report+"?file=run.sh", "echo good").is(200)
	before := r.get("/api/v1/scripts").body
	for _, c := range []struct{ target, body, cause string }{
		{report, "true", "query.file"},
		{report + "?file=a.zip", "not a zip", "archive is broken"},
		{report + "?file=a.zip", r.zipOf("../run.sh", "true"), "../run.sh"},
		{report + "?file=notes.txt", "hello", "no runnable script"},
		{report + "?file=run.sh&schedule=often", "true", "often"},
		{report + "?file=run.sh&scale=single", "true", "only a continuous"},
		{worker + "?file=run.sh&scale=two", "true", "query.scale"},
		{worker + "?file=run.sh&schedule=@daily", "true", "only a triggered"},
		{worker + "?file=a.zip&scale=single", r.zipOf("run.sh", "true"), "its own settings.job"},
		{"/api/v1/scripts/command/a?file=run.sh", "true", "path.type"},
		{"/api/v1/scripts/continuous/a%2Fb?file=run.sh&scale=single", "true", "cannot name a script"},
	} {
		r.call("PUT "+c.target, c.body).is(422).has(c.cause)
	}
	r.call("PUT "+report+"?file=run.sh", "", "Content-Length", strconv.Itoa(script.MaxBundleBytes+1)).is(413).has("512 MiB")
	r.call("PUT "+report+"?file=run.sh", "true", "Authorization", "Bearer "+viewerToken).is(403)
	r.call("PUT "+report+"?file=run.sh", "--b", "Content-Type", "multipart/form-data; boundary=b").is(415).has("own bytes")
	r.call("PUT "+report+"?file=run.sh", "true", "Authorization", "").is(401)
	for _, query := range []string{"?file=run.sh", "?file=run.sh&schedule=@daily"} {
		cut := io.MultiReader(strings.NewReader("echo half"), iotest.ErrReader(io.ErrUnexpectedEOF))
		request, w := httptest.NewRequestWithContext(t.Context(), http.MethodPut, report+query, cut), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+adminToken)
		r.handler.ServeHTTP(w, request)
		reply{t, query, w.Code, w.Header(), w.Body.String()}.is(400).has("cut short")
	}
	equal(t, "the scripts", r.get("/api/v1/scripts").body, before)
	r.call("PUT "+report+"?file=run.sh", "#"+strings.Repeat("past the limit of JSON bodies", 100_000)).is(200)
}

func TestScriptProblemsShowAsText(t *testing.T) {
	const markup = `"'><img src=x onerror=alert(1)>`
	r := newRig(t)
	r.runScripts(script.Config{Name: markup, Commands: []script.Command{{Name: "vacuum", Run: `echo "$1" >&2; exit 1 #` + markup}}})
	r.call("PUT "+report+"?file=a.zip", r.zipOf("run.sh", "true", "settings.job", `{"command": ["absent<img>"], "<img>": 1}`)).is(200)
	r.call("PUT "+worker+"?file="+url.QueryEscape("<img>.sh"), "true").is(200)
	r.await(report, "no server can run it").has(`"runnable":false`)
	r.runScript("/api/v1/scripts/command/vacuum", `{"arguments": "<img>"}`)
	r.await("/", "no server can run it")
	pages := r.crawl()
	for _, page := range pages {
		if strings.HasPrefix(page.header.Get("Content-Type"), "text/html") {
			page.lacks("<img", `"'>`, "ZgotmplZ")
		}
	}
	r.get("/scripts").has("Cannot run", "No server can run it", "absent&lt;img&gt;")
	r.get("/scripts/command/vacuum").has("&lt;img src=x", "Failed").lacks("data-upload", "DELETE")
}

const reportSchedule = "/api/v1/schedules/-?name=script:month+end"

func TestEditOfAScriptsScheduleLasts(t *testing.T) {
	r := newRig(t)
	r.call("PUT "+report+"?file=run.sh&schedule=0+0+0+1+1+*&zone=Tokyo+Standard+Time", "true").is(200)
	seen, err := r.client.Schedule(r.Context(), "script:month end")
	r.check(err)
	r.call("PUT "+reportSchedule+"&if_version="+seen.Version, `{"spec": "30 2 1 1 *", "overlap": "queue"}`).is(200)
	r.call("PUT "+reportSchedule+"&if_version="+seen.Version, `{"spec": "@daily"}`).is(409).has("0 30 2 1 1 *")
	r.call("PUT "+reportSchedule, `{"args": {"n": 1}}`).is(422).has("settings.job")
	r.runScripts(script.Config{})
	r.await(report, `"runnable":true`).has(`"schedule":"0 30 2 1 1 *"`, "T02:30:00+09:00", `"overlap":"queue"`)

	// One file with a schedule keeps the zone.
	r.call("PUT "+report+"?file=run.sh&schedule=0+30+2+1+1+*", "echo new").is(200)
	r.get(reportSchedule).has("T02:30:00+09:00", `"overlap":"queue"`)

	r.call("PUT "+report+"/settings", `{"zone": "Romance Standard Time", "missed": -1}`).is(200).has(`"zone":"Europe/Paris"`, `"missed":-1`)
	for _, route := range []string{report + "/settings", reportSchedule, "/api/v1/schedules/plain"} {
		r.call("PUT /api/v1/schedules/plain", `{"spec": "@yearly", "kind": "script:month end", "args": {}}`).is(200)
		r.call("PUT "+route, `{"missed": "once"}`).is(200).lacks(`"missed":-1`)
		r.call("PUT "+route, `{"missed": "skip"}`).is(200).has(`"missed":-1`)
		r.call("PUT "+route, `{"missed": "often"}`).is(422).has("once, skip")
		r.call("PUT "+route, `{"missed": -2}`).is(422)
		r.call("PUT "+route, `{"missed": 1001}`).is(422)
	}
	r.get(reportSchedule).has(`"changed_by"`)
	r.call("PUT "+report+"/settings", `{"zone": "Mars"}`).is(422).has("not a time zone")
	r.call("DELETE "+reportSchedule, "").is(204)
	r.get(report).has(`"amends"`).lacks(`"spec"`)

	// A dashboard without scripts cannot make the change, and does not pretend to.
	r.call("PUT "+reportSchedule, `{"spec": "@yearly"}`).is(200)
	r.configure(web.Config{Token: adminToken})
	r.call("PUT "+reportSchedule, `{"spec": "@daily"}`).is(409).has("belongs to the settings.job")
}

func TestWatchedFolderRefusesEdits(t *testing.T) {
	r := newRig(t)
	dir := t.TempDir()
	r.check(os.CopyFS(dir, fstest.MapFS{
		"triggered/Month end/run.sh": {}, "triggered/Month end/settings.job": {Data: []byte(`{"schedule": "@yearly"}`)}, "continuous/worker/run.cmd": {},
	}))
	r.runScripts(script.Config{WatchDir: dir})
	r.call("PUT "+reportSchedule, `{"spec": "@daily"}`).is(409).has("watched folder", dir)
	for _, route := range []string{"DELETE " + reportSchedule, "DELETE " + report, "POST " + worker + "/scale?to=single"} {
		r.call(route, "").is(409).has("watched folder", dir)
	}
	r.get("/scripts/triggered/Month%20end").has("in that folder").lacks("edit-schedule")
	r.get("/schedule?name=script:month+end").has("in the watched folder").lacks(`data-open="edit"`, "DELETE")
}

func TestStaleRollbackIsRefused(t *testing.T) {
	r := newRig(t)
	var digests []string
	for _, text := range []string{"echo good", "echo worse", "echo broken"} {
		var d struct{ Current struct{ Digest string } }
		r.check(json.Unmarshal([]byte(r.call("PUT "+report+"?file=run.sh", text).is(200).body), &d))
		digests = append(digests, d.Current.Digest)
	}
	r.get("/scripts/triggered/Month%20end").has("rollback?to="+digests[0], "rollback?to="+digests[1], `data-version="`+digests[2])
	rollback := "POST " + report + "/rollback?if_version=" + digests[2]
	r.call(rollback+"&to="+digests[0], "").is(200).has(digests[0])
	r.call(rollback, "").is(409).has(digests[0][:12], "rolled back")
	r.call("POST "+report+"/rollback?if_version=", "").is(409)
	r.call("POST "+report+"/rollback?to=nothing", "").is(404).has(digests[1][:12])
}

func TestScriptPagesTellWhatIsGoingOn(t *testing.T) {
	r := newRig(t)
	r.runScripts(script.Config{})
	content := r.zipOf("run.sh", "sleep 600", "settings.job", `{"schedule": "* * * * * *", "signal_after": 0}`)
	r.call("PUT "+report+"?file=a.zip", content).is(200)
	r.await(report, "had not finished")
	triggered := r.call("POST /api/v1/schedules/-/trigger?name=script:month+end", "").is(200).id()
	r.call("POST "+report+"/run", `{"arguments": "--month <3>"}`).is(200)
	r.get(report).has(`"status":"Running","runnable"`, `"going":1,"waiting":2`)
	r.await("/scripts", "2 waiting").has("Running", "skipped").lacks("Ready")
	r.await("/scripts/triggered/Month%20end", " · version").
		has(triggered.String(), "Skipped ticks", "Triggered by admin token", "Admin token", "--month &lt;3&gt;", "By its schedule").lacks("Ready")
	if runs := r.get(report + "/runs").body; strings.Count(runs, `"scheduled":true`) != 1 {
		t.Errorf("one of these was scheduled: %s", runs)
	}
	r.call("DELETE "+report, "").is(204)
}
