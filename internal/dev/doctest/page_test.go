package doctest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const root = "../../.."

// A page is a Markdown file, split into prose and Go code.
type page struct {
	name   string   // from the repository's root
	prose  []string // by line; those of fenced blocks are empty
	blocks []block
}

type block struct {
	line int // of its first line of code, from 1
	code string
}

func parsePage(name, text string) page {
	p := page{name: name}
	var fenced, isGo bool
	for line := range strings.Lines(text) {
		language, isFence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case isFence:
			fenced = !fenced
			isGo = language == "go"
			if isGo {
				p.blocks = append(p.blocks, block{line: len(p.prose) + 2})
			}
		case isGo:
			p.blocks[len(p.blocks)-1].code += line
		}
		if fenced || isFence {
			line = ""
		}
		p.prose = append(p.prose, strings.TrimSpace(line))
	}
	return p
}

func readPage(name string) (page, error) {
	text, err := os.ReadFile(filepath.Join(root, name))
	return parsePage(name, string(text)), err
}

// manual returns the README and every page under docs.
func manual(t *testing.T) (pages []page) {
	t.Helper()
	paths, err := filepath.Glob(root + "/docs/*.md")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no pages under docs: %v", err)
	}
	names := []string{"README.md"}
	for _, path := range paths {
		names = append(names, "docs/"+filepath.Base(path))
	}
	for _, name := range names {
		p, err := readPage(name)
		if err != nil {
			t.Fatal(err)
		}
		pages = append(pages, p)
	}
	return pages
}

// wantProblems checks that there is one problem for each prefix, in order.
func wantProblems(t *testing.T, problems []string, prefixes ...string) {
	t.Helper()
	if len(problems) != len(prefixes) {
		t.Fatalf("got %q, want %q", problems, prefixes)
	}
	for i, prefix := range prefixes {
		if !strings.HasPrefix(problems[i], prefix) {
			t.Errorf("got %q, want it to begin with %q", problems[i], prefix)
		}
	}
}
