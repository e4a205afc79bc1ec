package doctest

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const namesFile = "testdata/names.go"

func TestGoBlocksCompile(t *testing.T) {
	for _, problem := range compile(t, manual(t)) {
		t.Error(problem)
	}
}

func TestMistakesNameTheirPageAndLine(t *testing.T) {
	p := parsePage("docs/new.md", strings.Join([]string{
		"```go", "id, err := client.Enqueue(ctx, SendWelcome.With(Welcome{42}))", "client.Absent()", "```",
		"```go", "errand.ServerConfig{", `Workers: "ten",`, "}", "```",
		"```go", "func f() int { return nobody }", "```",
		"```go", "package main", `import "os"`, "func main() { _ = client }", "```",
		"```go", "a := 1", "a := 2", "```",
		"```go", "b := 1", "b = = 2", "```",
	}, "\n"))
	problems := compile(t, []page{p})
	slices.Sort(problems)
	wantProblems(t, problems,
		"docs/new.md:11: undefined: nobody", `docs/new.md:15: "os" imported and not used`, "docs/new.md:16: undefined: client",
		"docs/new.md:20: no new variables", "docs/new.md:24: expected operand", "docs/new.md:3: client.Absent undefined",
		`docs/new.md:7: cannot use "ten"`)
}

// A fragment may show a result without using it, and needs few of the imports.
var unused = regexp.MustCompile(`declared and not used|imported (as \w+ )?and not used`)

// compile type-checks each block as a package of its own, against one build of what they import.
func compile(t *testing.T, pages []page) (problems []string) {
	t.Helper()
	names, err := os.ReadFile(namesFile)
	if err != nil {
		t.Fatal(err)
	}
	fset := token.NewFileSet()
	var files []*ast.File
	for _, p := range pages {
		for _, b := range p.blocks {
			file, err := parser.ParseFile(fset, "", b.source(p.name, string(names)), parser.SkipObjectResolution)
			if err != nil {
				problems = append(problems, err.Error())
				continue
			}
			files = append(files, file)
		}
	}

	imports := buildImports(t, fset, files)
	for _, file := range files {
		config := types.Config{Importer: imports, Error: func(err error) {
			switch text := err.Error(); {
			case file.Name.Name == "fragment" && unused.MatchString(text):
			case strings.Contains(text, "undefined: "):
				problems = append(problems, text+" (a fragment's free names are in internal/dev/doctest/"+namesFile+")")
			default:
				problems = append(problems, text)
			}
		}}
		_, _ = config.Check(file.Name.Name, fset, []*ast.File{file}, nil) // Error has had every error
	}
	return problems
}

// source returns the block as a Go file whose positions are those of the page.
func (b block) source(pageName, names string) string {
	code := fmt.Sprintf("\n//line %s:%d\n%s", pageName, b.line, b.code)
	if _, err := parser.ParseFile(token.NewFileSet(), "", code, parser.PackageClauseOnly); err == nil {
		return code
	}
	names = "//line internal/dev/doctest/" + namesFile + ":1\n" + names
	expression, _ := parser.ParseExpr(code)
	if _, isLiteral := expression.(*ast.CompositeLit); isLiteral {
		return names + "var _ =" + code
	}
	if strings.Contains(code, "\nfunc ") {
		return names + code
	}
	return names + "func _() error {" + code + "\nreturn nil }"
}

// buildImports builds all that the files import, and returns an importer of the result.
func buildImports(t *testing.T, fset *token.FileSet, files []*ast.File) types.Importer {
	t.Helper()
	exports := map[string]string{}
	for _, file := range files {
		for _, spec := range file.Imports {
			exports[strings.Trim(spec.Path.Value, `"`)] = ""
		}
	}
	args := []string{"list", "-e", "-export", "-f", "{{.ImportPath}}\t{{.Export}}\t{{.Dir}}"}
	cmd := exec.CommandContext(t.Context(), "go", slices.AppendSeq(args, maps.Keys(exports))...)
	cmd.Stderr = t.Output()
	listing, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(listing)) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		exports[fields[0]] = fields[1]
		_, _ = os.ReadDir(fields[2]) // so that go test forgets a cached pass when the package changes
	}
	return importer.ForCompiler(fset, "gc", func(path string) (io.ReadCloser, error) {
		if exports[path] == "" {
			return nil, fmt.Errorf("try go build %s", path)
		}
		return os.Open(exports[path])
	})
}
