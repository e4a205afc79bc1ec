//go:build unix

package script_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/script"
)

func TestALongLastLineAndAHeldPipeEndOnEveryStore(t *testing.T) {
	t.Parallel()
	teststore.Each(t, teststore.All, func(t *testing.T, url string) {
		r := rigOn(t, teststore.Open(t, url))
		r.serve(script.Config{})
		stuck := script.Ref{Name: "Stuck", Type: script.Triggered}
		r.deploy(stuck, files{"run.sh": stubbornChild + "sleep 600", "settings.job": `{"stopping_wait_time": 0, "timeout": 2}`})
		r.deploy(job, files{"run.sh": `head -c 65537 /dev/zero | tr '\0' x`})
		id := r.start(stuck, "")
		r.want(strings.ReplaceAll(r.output(job, ""), "\n", ""), strings.Repeat("x", 65537))

		run, _ := r.wait(id)
		r.want(string(run.State), string(errand.Failed))
		r.wantIn(run.Error, "timed out")
		pids, _ := os.ReadFile(filepath.Join(r.tmp, "pids")) // on a starved machine the limit may come first
		r.wantGone(strings.Fields(string(pids))...)
	})
}
