// Package layers_test checks which packages import which.
package layers_test

import (
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/errand/errand"

// layers is the table of docs/architecture.md, top first. A package that is not named
// is in the layer of the nearest folder above it that is. Packages of one row do not
// import each other, but those under one name may.
var layers = [][]string{
	{"cmd", "examples", "internal/dev"},
	{"script/kudu", "web", "telemetry", "trigger"},
	{"internal/front"},
	{"script", "errandtest"},
	{""},
	{"internal/engine/worker", "internal/engine/transfer"},
	{"internal/engine/timers", "internal/engine/search"},
	{"internal/engine/schedule"},
	{"internal/engine/lifecycle"},
	{"internal/engine/cluster", "internal/engine/joblog", "internal/engine/graph", "internal/engine/lease"},
	{"internal/engine/stats"},
	{"internal/engine/txn"},
	{"internal/engine/job"},
	{"internal/engine/codec", "internal/engine/keyspace", "internal/engine/refusal"},
	{"store/anystore"},
	{"store/memstore", "store/sqlitestore", "store/pgstore", "store/redisstore"},
	{"store/sqlitedb"},
	{"store/internal", "store/storetest"},
	{"store"},
	{"host", "cron", "internal/base"},
}

// layerOf returns a package's layer, or -1, and the name by which the table has it.
func layerOf(pkg string) (layer int, name string) {
	for name = pkg; ; name = name[:strings.LastIndex(name, "/")] {
		layer = slices.IndexFunc(layers, func(names []string) bool { return slices.Contains(names, name) })
		if layer >= 0 || !strings.Contains(name, "/") {
			return layer, name
		}
	}
}

func ourName(path string) (string, bool) {
	name, ours := strings.CutPrefix(path, module)
	return strings.TrimPrefix(name, "/"), ours
}

const root = "../../.."

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	// The test cache notices a change only in folders that this process has read.
	_ = filepath.WalkDir(root, func(string, fs.DirEntry, error) error { return nil })
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Dir, cmd.Stderr = root, t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

func TestImportsPointDown(t *testing.T) {
	t.Parallel()
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		paths := strings.Fields(line)
		pkg, _ := ourName(paths[0])
		layer, name := layerOf(pkg)
		if layer < 0 {
			t.Errorf("%s is in no layer; add it to the table", pkg)
			continue
		}
		for _, path := range paths[1:] {
			imported, ours := ourName(path)
			other, otherName := layerOf(imported)
			if ours && other >= 0 && other <= layer && otherName != name {
				t.Errorf("%s imports %s, which is not below it", paths[0], path)
			}
		}
	}
}

func TestProgramWithOneStoreLinksNoOther(t *testing.T) {
	t.Parallel()
	drivers := map[string]string{"memstore": "", "sqlitedb": "", "sqlitestore": "modernc.org/sqlite", "pgstore": "jackc/pgx", "redisstore": "redis/go-redis"}
	for store := range drivers {
		unwanted := []string{module + "/web", module + "/script", "danielgtaylor/huma", "Azure", "prometheus", "opentelemetry"}
		for other, driver := range drivers {
			if other != store && driver != "" {
				unwanted = append(unwanted, driver)
			}
		}
		for _, path := range goList(t, "-deps", module, module+"/store/"+store) {
			if slices.ContainsFunc(unwanted, func(part string) bool { return strings.Contains(path, part) }) {
				t.Errorf("a program with %s links %s", store, path)
			}
		}
	}
}
