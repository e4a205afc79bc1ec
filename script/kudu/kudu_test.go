//go:build unix

package kudu_test

import (
	"archive/zip"
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/script"
	"github.com/errand/errand/script/kudu"
	"github.com/errand/errand/store/memstore"
)

const token = "the-token"

// site is a server with the API, which tests reach through curl.
type site struct {
	t    *testing.T
	ctx  context.Context
	url  string
	tmp  string
	jobs *errand.Client
}

func newSite(t *testing.T, settings script.Site) *site {
	t.Parallel()
	if _, err := exec.LookPath("curl"); err != nil && os.Getenv("ERRAND_REQUIRE_SERVERS") == "" {
		t.Skip("install curl to run this test")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	s := &site{t: t, ctx: ctx, tmp: t.TempDir(), jobs: errand.NewClient(memstore.New())}
	quiet := slog.New(slog.DiscardHandler)
	server := errand.NewServer(s.jobs, errand.ServerConfig{Name: "a1b2c3d4", Logger: quiet, StopGrace: time.Millisecond, Lease: time.Minute})
	kudu.HandleHooks(s.jobs, server)
	runner, err := script.NewRunner(s.jobs, server, script.Config{Name: "a1b2c3d4", Dir: t.TempDir(), Site: settings, Logger: quiet})
	s.check(err)
	s.check(runner.Start(ctx))
	api, err := kudu.New(s.jobs, kudu.Config{Token: token, Next: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusTeapot)
	})})
	s.check(err)
	web := httptest.NewServer(api)
	s.url = web.URL
	var running sync.WaitGroup
	for _, service := range []errand.Service{server, runner} {
		running.Go(func() {
			if err := service.Run(ctx); err != nil {
				t.Error(err)
			}
		})
	}
	t.Cleanup(func() {
		web.Close()
		cancel()
		running.Wait()
	})
	return s
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

type answer struct {
	status int
	header http.Header
	body   string
}

// anonymous calls a path, or a URL that the API gave.
func (s *site) anonymous(method, path string, args ...string) answer {
	s.t.Helper()
	args = append([]string{"-q", "-sSi", "--raw", "--noproxy", "*", "-H", "Expect:", "-A", "deployer/1", "-X", method, s.url + strings.TrimPrefix(path, s.url)}, args...)
	out, err := exec.CommandContext(s.ctx, "curl", args...).Output()
	s.check(err)
	response, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(out)), nil)
	s.check(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	s.check(err)
	return answer{response.StatusCode, response.Header, string(body)}
}

func (s *site) curl(status int, method, path string, args ...string) answer {
	s.t.Helper()
	a := s.anonymous(method, path, append(args, "-u", "$site:"+token)...)
	if a.status != status {
		s.t.Fatalf("%s %s: got %d %q, want %d", method, path, a.status, a.body, status)
	}
	return a
}

// await polls a path until its body has text.
func (s *site) await(path, text string) string {
	s.t.Helper()
	for {
		if a := s.curl(200, "GET", path); strings.Contains(a.body, text) {
			return a.body
		}
		select {
		case <-s.ctx.Done():
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// zip returns curl's arguments for uploading pairs of name and content.
func (s *site) zip(files ...string) []string {
	file, err := os.CreateTemp(s.tmp, "*.zip")
	s.check(err)
	defer file.Close()
	w := zip.NewWriter(file)
	for pair := range slices.Chunk(files, 2) {
		entry, err := w.Create(pair[0])
		s.check(err)
		fmt.Fprint(entry, pair[1])
	}
	s.check(w.Close())
	return []string{"-H", "Content-Type: Application/Zip", "-H", "Content-Disposition: attachement; filename=job", "--data-binary", "@" + file.Name()}
}

func file(name, content string) []string {
	return []string{"-H", "Content-Disposition: attachment; filename=" + name, "--data-binary", content}
}

// wantObject compares all of an object's members with patterns of their JSON.
func (s *site) wantObject(body string, want map[string]string) {
	s.t.Helper()
	var got map[string]json.RawMessage
	s.check(json.Unmarshal([]byte(body), &got))
	s.want(fmt.Sprint(slices.Sorted(maps.Keys(got))), fmt.Sprint(slices.Sorted(maps.Keys(want))))
	for name, pattern := range want {
		if !regexp.MustCompile("^" + strings.ReplaceAll(pattern, "BASE", s.url) + "$").Match(got[name]) {
			s.t.Errorf("%s is %s, want %s", name, got[name], pattern)
		}
	}
}

func (s *site) want(got, want string) {
	s.t.Helper()
	if got != want {
		s.t.Errorf("got %q, want %q", got, want)
	}
}

func (s *site) wantMatch(got string, patterns ...string) {
	s.t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(got) {
			s.t.Errorf("%q does not match %s", got, pattern)
		}
	}
}

const (
	dateTime = `"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,7})?Z"`
	logStart = `(?m)^\[\d\d/\d\d/\d{4} \d\d:\d\d:\d\d > a1b2c3: `
	polite   = `until [ -e "$WEBJOBS_SHUTDOWN_FILE" ]; do sleep 0.05; done`
)

func runMembers(name, status string) map[string]string {
	return map[string]string{
		"id": `"\d{18}"`, "name": `"\d{18}"`, "status": `"` + status + `"`, "job_name": `"` + name + `"`, "trigger": `"External - deployer/1"`,
		"start_time": dateTime, "end_time": dateTime, "duration": `"\d\d:\d\d:\d\d(\.\d{7})?"`, "error_url": "null",
		"url":        `"BASE/api/triggeredwebjobs/[^/]+/history/\d{18}"`,
		"output_url": `"BASE/vfs/data/jobs/triggered/[^/]+/\d{18}/output_log.txt"`,
	}
}

func TestTriggeredJob(t *testing.T) {
	s := newSite(t, script.Site{})
	const job = "/api/triggeredwebjobs/My%20Job"
	release := filepath.Join(s.tmp, "go")
	put := s.curl(200, "PUT", job, s.zip(`Debug\run.sh`, `echo "$1|$2"; echo bad >&2; until [ -e `+release+` ]; do sleep 0.05; done; exit 3`)...)
	s.wantObject(put.body, map[string]string{
		"name": `"My Job"`, "run_command": `"Debug/run.sh"`, "type": `"triggered"`, "url": `"BASE` + job + `"`,
		"extra_info_url": `"BASE/azurejobs/#/jobs/triggered/My%20Job"`, "error": "null", "using_sdk": "false", "settings": "{}",
		"latest_run": "null", "history_url": `"BASE` + job + `/history"`, "scheduler_logs_url": "null",
	})
	s.curl(404, "GET", job+"/history")

	started := s.curl(202, "POST", job+"/run?arguments=a;b%20%22c+d%22")
	location := started.header.Get("Location")
	s.wantMatch(location, "^"+s.url+job+`/history/\d{18}$`)
	s.wantMatch(s.curl(200, "GET", location).body, `"end_time":"0001-01-01T00:00:00"`)
	s.want(s.curl(409, "POST", job+"/run").body, "Cannot start a new run since job is already running.")
	s.await(location, `"Running"`)
	s.check(os.WriteFile(release, nil, 0o600))
	s.wantObject(s.await(location, `"Failed"`), runMembers("My Job", "Failed"))

	log := s.curl(200, "GET", "/api/vfs/data/jobs/triggered/my%20job/"+filepath.Base(location)+"/output_log.txt")
	s.wantMatch(log.body, logStart+`SYS INFO\] Run script 'run.sh' with script host - 'BashScriptHost'\r$`,
		logStart+`INFO\] a;b\|c d\r$`, logStart+`ERR \] bad\r$`, logStart+`SYS ERR \] Job failed due to exit code 3\r$`)

	history := s.curl(200, "GET", job+"/history")
	s.curl(304, "GET", job+"/history", "-H", "If-None-Match: "+history.header.Get("ETag"))
	second := s.curl(202, "POST", "/API/TriggeredJobs/my%20job/RUN").header.Get("Location")
	s.await(second, `"Failed"`)
	s.wantMatch(s.curl(200, "GET", job+"/history", "-H", "If-None-Match: "+history.header.Get("ETag")).body,
		`^\{"runs":\[\{"id":"`+filepath.Base(second)+`".*"id":"`+filepath.Base(location))
	s.wantMatch(s.curl(200, "GET", job).body, `"latest_run":\{"id":"`+filepath.Base(second))
	s.curl(404, "GET", job+"/history/1")

	s.curl(200, "DELETE", job)
	s.curl(200, "DELETE", job)
	s.want(s.curl(404, "GET", job).body, "")
	s.curl(404, "POST", job+"/run")
	s.want(s.curl(200, "GET", "/api/webjobs").body, "[]")
}

func TestCancelledRunIsAbortedAndSaysWhy(t *testing.T) {
	s := newSite(t, script.Site{})
	s.curl(200, "PUT", "/jobs/triggered/a", file("run.sh", polite)...)
	location := s.curl(202, "POST", "/jobs/triggered/a/run").header.Get("Location")
	s.await(location, `"Running"`)
	_, err := s.jobs.CancelWhere(s.ctx, errand.Filter{Kinds: []string{"script:a"}})
	s.check(err)
	s.wantObject(s.await(location, `"Aborted"`), runMembers("a", "Aborted"))
	s.await("/vfs/data/jobs/triggered/a/"+filepath.Base(location)+"/output_log.txt", "Job was aborted (cancelled)")
}

func TestSettingsAndSchedule(t *testing.T) {
	s := newSite(t, script.Site{})
	const job = "/api/jobs/triggered/a"
	s.want(s.curl(200, "GET", job+"/settings").body, "{}")
	s.curl(404, "PUT", job+"/settings", "-d", "{}")
	s.curl(200, "PUT", job, file(`"C:\jobs\run.sh"`, "true")...)
	s.wantMatch(s.curl(400, "PUT", job+"/settings", "-d", `{"schedule": "often"}`).body, "schedule")
	s.want(s.curl(200, "PUT", job+"/settings", "-d", `{"schedule": "*/1 * * * * sun-sat", "mine": [1]}`).body, "")
	s.want(s.curl(200, "GET", job+"/settings").body, `{"schedule":"*/1 * * * * sun-sat","mine":[1]}`)
	s.wantMatch(s.await(job, `"Success"`), `"trigger":"Schedule - \* \* \* \* \* \*"`, `"scheduler_logs_url":"`+s.url+`/vfs/data/jobs/triggered/a/job_scheduler.log"`)
	s.wantMatch(s.curl(200, "GET", "/vfs/data/jobs/triggered/a/job_scheduler.log").body, "WebJob invoked\r\n", "Next schedule expected in")
}

func TestContinuousJob(t *testing.T) {
	s := newSite(t, script.Site{})
	const job = "/api/continuouswebjobs/worker"
	s.curl(404, "POST", job+"/start")
	s.curl(200, "PUT", job, file("run.sh", "echo up; "+polite)...)
	s.wantObject(s.await(job, `"Running"`), map[string]string{
		"name": `"worker"`, "run_command": `"run.sh"`, "type": `"continuous"`, "url": `"BASE` + job + `"`,
		"extra_info_url": `"BASE/azurejobs/#/jobs/continuous/worker"`, "error": "null", "using_sdk": "false", "settings": "{}",
		"status": `"Running"`, "detailed_status": `"a1b2c3 - Running\\r\\n"`, "log_url": `"BASE/vfs/data/jobs/continuous/worker/job_log.txt"`,
	})
	s.wantMatch(s.await("/vfs/data/jobs/continuous/worker/job_log.txt", "] up"), logStart+`INFO\] up\r$`)
	s.want(s.curl(200, "POST", job+"/stop").body, "")
	s.await(job, `"status":"Stopped"`)
	s.wantMatch(s.curl(200, "PUT", job, file("run.sh", polite)...).body, `"status":"Stopped"`)
	s.curl(200, "POST", job+"/start")
	s.await(job, `"status":"Running"`)

	s.curl(200, "PUT", "/api/triggeredwebjobs/z", file("run.cmd", "rem")...)
	s.wantMatch(s.await("/api/jobs", "only on Windows"), `"name":"z".*"name":"worker"`)
	if list := s.curl(200, "GET", "/api/continuouswebjobs/").body; strings.Contains(list, `"z"`) {
		t.Errorf("a triggered job is among the continuous ones: %s", list)
	}
}

func TestUploads(t *testing.T) {
	s := newSite(t, script.Site{})
	const job, folder = "/api/triggeredwebjobs/a", "/site/wwwroot/App_Data/jobs/triggered/a/"
	s.curl(200, "PUT", "/api/zip"+folder, s.zip("run.sh", "cat data", "data", "old")...)
	s.curl(200, "PUT", "/api/zip"+folder, s.zip("data", "new")...)

	s.want(s.curl(400, "PUT", job, "-d", "echo").body, "Missing Content-Disposition header.")
	s.want(s.curl(400, "PUT", job, file("notes.txt", "x")...).body, "No runnable script file was found.")
	s.wantMatch(s.curl(500, "PUT", job, append(file("a.zip", "not one"), "-H", "Content-Type: application/zip")...).body, "archive is broken")
	s.wantMatch(s.curl(400, "PUT", job, s.zip("run.sh", "", "../x", "")...).body, "outside")
	s.wantMatch(s.curl(400, "PUT", "/api/triggeredwebjobs/a%0Ab", file("run.sh", "x")...).body, "cannot name")

	location := s.curl(202, "POST", job+"/run").header.Get("Location")
	s.await(location, `"Success"`)
	s.wantMatch(s.curl(200, "GET", "/vfs/data/jobs/triggered/a/"+filepath.Base(location)+"/output_log.txt").body, `INFO\] new`)
	s.curl(200, "DELETE", "/api/vfs"+folder+"?recursive=true")
	s.curl(404, "GET", job)
}

func TestAccess(t *testing.T) {
	s := newSite(t, script.Site{Stopped: true})
	for _, c := range []struct {
		want int
		args []string
	}{
		{401, nil},
		{401, []string{"-u", token + ":"}},
		{401, []string{"-H", "Authorization: Bearer wrong"}},
		{200, []string{"-H", "Authorization: Bearer " + token}},
	} {
		s.want(fmt.Sprint(s.anonymous("GET", "/api/webjobs", c.args...).status), fmt.Sprint(c.want))
	}
	s.want(fmt.Sprint(s.anonymous("GET", "/vfs/data/jobs/continuous/a/job_log.txt").status), "401")
	for _, path := range []string{"/", "/api/v1/jobs", "/jobs", "/jobs/0190"} {
		s.want(fmt.Sprint(s.anonymous("GET", path).status), "418")
	}
	s.curl(200, "PUT", "/api/triggeredwebjobs/a", file("run.sh", "true")...)
	s.curl(403, "POST", "/api/triggeredwebjobs/a/run", "-H", "Sec-Fetch-Site: cross-site")
	s.curl(405, "GET", "/api/triggeredwebjobs/a/run")
	s.curl(404, "GET", "/api/continuouswebjobs/a/passthrough/x")
	s.want(s.curl(409, "POST", "/api/triggeredwebjobs/a/run").body, `WebJobs are currently in "stopped" state.`)
	if _, err := kudu.New(s.jobs, kudu.Config{}); err == nil {
		t.Error("an API without a token was allowed")
	}
}

func TestRoutesThatAreLackingSaySo(t *testing.T) {
	s := newSite(t, script.Site{})
	for _, c := range []struct {
		status             int
		method, path, want string
	}{
		{501, "POST", "/api/zipdeploy?isAsync=true", "PUT /api/triggeredwebjobs/NAME"},
		{501, "POST", "/API/Publish?type=zip", "PUT /api/triggeredwebjobs/NAME"},
		{501, "GET", "/api/deployments/latest", `"/api/deployments/latest"`},
		{501, "POST", "/api/command", "errand does not have POST"},
		{501, "GET", "/settings", "errand does not have GET"},
		{501, "GET", "/api/vfs/site/wwwroot/", "errand does not have GET"},
		{405, "GET", "/api/zip/site/wwwroot/App_Data/jobs/triggered/a", "errand does not have GET"},
		{404, "GET", "/api/continuouswebjobs/a/passthrough/x", "errand does not have GET"},
	} {
		if body := s.curl(c.status, c.method, c.path).body; !strings.Contains(body, c.want) {
			t.Errorf("%s: %s", c.path, body)
		}
	}
	s.want(s.anonymous("POST", "/api/zipdeploy").header.Get("WWW-Authenticate"), `Basic realm="errand"`)
	s.want(fmt.Sprint(s.anonymous("GET", "/settings").status), "418") // it may be the next handler's own
}

func TestHooks(t *testing.T) {
	s := newSite(t, script.Site{})
	type delivery struct{ who, body string }
	received := make(chan delivery, 10)
	receiver := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/gone" {
			w.WriteHeader(http.StatusGone)
			return
		}
		body, _ := io.ReadAll(r.Body)
		user, password, _ := r.BasicAuth()
		received <- delivery{user + ":" + password, string(body)}
	}))
	defer receiver.Close()
	next := func() (d delivery) {
		select {
		case d = <-received:
		case <-s.ctx.Done():
			t.Fatal("nothing was delivered")
		}
		return d
	}
	add := func(status int, url, event string, insecure bool) string {
		return s.curl(status, "POST", "/api/hooks", "-d", fmt.Sprintf(`{"url":%q,"event":%q,"insecure_ssl":%t}`, url, event, insecure)).body
	}
	s.curl(200, "PUT", "/api/triggeredwebjobs/Report", file("run.sh", "true")...)

	target := strings.Replace(receiver.URL, "://", "://me:secret@", 1)
	added := add(201, target, "TriggeredJobFinished", true)
	s.wantObject(added, map[string]string{
		"id": `"1"`, "event": `"TriggeredJobFinished"`, "url": `"` + target + `"`, "insecure_ssl": "true",
		"last_status": "null", "last_reason": "null", "last_datetime": `"0001-01-01T00:00:00"`, "last_context": "null",
	})
	s.want(add(201, target, "TriggeredJobFinished", true), added)
	add(409, target, "PostDeployment", true)
	add(400, "/relative", "PostDeployment", true)
	s.curl(400, "POST", "/hooks")
	s.want(s.curl(200, "GET", "/api/hooks/99").body, "null")

	s.curl(202, "POST", "/api/triggeredwebjobs/Report/run")
	d, members := next(), runMembers("Report", "Success")
	delete(members, "error_url")
	s.wantObject(d.body, members)
	s.want(d.who, "me:secret")
	s.wantMatch(s.await("/api/hooks/1", `"last_status":"OK"`), `"last_context":\{"id"`)

	add(201, receiver.URL+"/gone", "Mine", true)
	add(201, receiver.URL+"/untrusted", "Mine", false)
	add(201, receiver.URL+"/mine", "Mine", true)
	s.curl(200, "POST", "/api/hooks/publish/Mine", "-d", `{"a":1}`)
	s.want(next().body, `{"a":1}`)
	s.want(s.curl(200, "GET", "/api/hooks/2").body, "null")
	s.wantMatch(s.curl(200, "GET", "/api/hooks/3").body, `"last_status":"Failure".*certificate`)

	for _, id := range []string{"1", "3", "4"} {
		s.curl(200, "DELETE", "/api/hooks/"+id)
	}
	s.want(s.curl(200, "GET", "/api/hooks").body, "[]")
}
