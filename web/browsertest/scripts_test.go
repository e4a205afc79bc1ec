//go:build unix

package browsertest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/errand/errand"
	"github.com/errand/errand/script"
	"github.com/errand/errand/store/memstore"
	"github.com/errand/errand/web"
)

func runScripts(t *testing.T, client *errand.Client, name string) {
	dir := t.TempDir()
	runner, err := script.NewRunner(client, work(t, client, errand.ServerConfig{}), script.Config{Name: name, Dir: dir, Logger: quiet})
	check(t, err)
	done := make(chan error)
	go func() { done <- runner.Run(t.Context()) }()
	t.Cleanup(func() { check(t, <-done) })
}

func (b *browser) chooseFile(name, content string) {
	b.t.Helper()
	path := filepath.Join(b.t.TempDir(), name)
	check(b.t, os.WriteFile(path, []byte(content), 0o600))
	b.do(chromedp.SetUploadFiles(chromedp.CSS("#upload [type=file]"), []string{path}))
}

func TestAddAndControlScripts(t *testing.T) {
	client, root := site(t, memstore.New())
	runScripts(t, client, "alpha")
	b := open(t, root, "status of 404", "status of 422")
	b.visit(web.SignInPath(adminToken))
	b.click("nav [href=scripts]")
	b.click("#add")
	b.chooseFile("report.txt", "hello")
	b.click("#upload .primary")
	b.see("#upload [role=alert]", "no runnable script")
	b.chooseFile("run.sh", `echo "first $1"`)
	b.click("#upload .primary")
	b.see("h1", "report")
	b.click("#run-with")
	b.typeIn("#arguments input", `"`+markup+`"`)
	b.click("#arguments .primary")
	b.see("errand-log", "first "+markup)
	b.see("#runs", "Succeeded")

	b.click("#deploy")
	b.chooseFile("run.sh", "echo second; sleep 600")
	b.click("#upload .primary")
	b.see("#versions", "run.sh")
	b.click("[data-call$=run]")
	b.see("errand-log", "second")
	b.click("#runs [data-call$=cancel]")
	b.see("#runs", "Cancelled")
	b.click("#rollback")
	b.click("#ask-yes")
	b.see("#toast", "Rolled back")

	b.visit("/scripts")
	b.click("#add")
	b.chooseFile("worker.sh", `echo at work; until [ -e "$WEBJOBS_SHUTDOWN_FILE" ]; do sleep 0.05; done`)
	b.typeIn("#upload [name=type]", "C")
	b.typeIn("#upload [name=scale]", "On o")
	b.click("#upload .primary")
	b.see("#details", "On one server")
	b.see("errand-log", "alpha at work")
	b.click("[data-call$=stop]")
	b.see("#servers", "Stopped")
	b.click("#delete")
	b.click("#ask-yes")
	b.see("#list", "report")
	b.expect(`document.querySelectorAll("#list tbody tr").length`, "1")
}

func TestScriptsScheduleAndVersions(t *testing.T) {
	client, root := site(t, memstore.New())
	runScripts(t, client, "alpha")
	scripts, report := script.NewClient(client), script.Ref{Name: "report", Type: script.Triggered}
	first, err := scripts.Deploy(t.Context(), report, script.FromReader("run.sh", strings.NewReader("echo first")))
	check(t, err)
	b := open(t, root, "status of 409")
	b.visit(web.SignInPath(adminToken))
	b.visit("/scripts/triggered/report")
	b.click("#edit-schedule")
	b.typeIn("#schedule [name=schedule]", "0 0 9 1 1 *")
	b.typeIn("#schedule [name=zone]", "Tokyo Standard Time")
	b.typeIn("#schedule [name=overlap]", "Q")
	b.click("#schedule .primary")
	b.see("#details", "Asia/Tokyo")

	b.click("#deploy")
	b.chooseFile("run.sh", "echo second")
	b.click("#upload .primary")
	b.see("#versions", "A change of settings")
	b.see("#details", "Asia/Tokyo")
	b.see("#details", "Queue")

	// Another admin rolls back while the question is open.
	b.click("#version-" + first.Digest + " button")
	b.see("#ask-title", first.Digest[:8])
	other, err := scripts.Rollback(t.Context(), report)
	check(t, err)
	b.click("#ask-yes")
	b.see("#toast", other.Digest[:12])
	b.see("#details", other.Digest[:8])
	b.click("#version-" + first.Digest + " button")
	b.click("#ask-yes")
	b.see("#details", first.Digest[:8])
}
