package doctest

import (
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestLinksResolve(t *testing.T) {
	for _, p := range manual(t) {
		for _, problem := range p.brokenLinks() {
			t.Error(problem)
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	p := parsePage("docs/new.md", strings.Join([]string{
		"# The `settings.job` file",
		"[a](#the-settingsjob-file) [b](../README.md#errand) [c](https://example.com/x) `f[T](x)` [d](../examples)",
		"[e](absent.md)",
		"[f](#absent) and [g](../README.md#absent)",
		"```sh", "# absent", "[h](absent.md)", "```",
	}, "\n"))
	wantProblems(t, p.brokenLinks(), "docs/new.md:3: absent.md", "docs/new.md:4: #absent", "docs/new.md:4: ../README.md#absent")
}

var (
	codeSpan    = regexp.MustCompile("`[^`]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)`)
	heading     = regexp.MustCompile(`^#+ +(.*)`)
	punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)
)

func (p page) brokenLinks() (problems []string) {
	for i, line := range p.prose {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(line, ""), -1) {
			if err := p.follow(match[1]); err != nil {
				problems = append(problems, fmt.Sprintf("%s:%d: %s: %v", p.name, i+1, match[1], err))
			}
		}
	}
	return problems
}

func (p page) follow(target string) (err error) {
	if strings.Contains(target, ":") {
		return nil // not relative
	}
	file, anchor, _ := strings.Cut(target, "#")
	name := path.Join(path.Dir(p.name), file)
	if anchor == "" {
		_, err := os.Stat(path.Join(root, name))
		return err
	}
	if file != "" {
		if p, err = readPage(name); err != nil {
			return err
		}
	}
	if anchors := p.anchors(); !slices.Contains(anchors, anchor) {
		return fmt.Errorf("no such heading; %s has %s", p.name, strings.Join(anchors, ", "))
	}
	return nil
}

// anchors returns those that GitHub gives the page's headings.
func (p page) anchors() (anchors []string) {
	seen := map[string]int{}
	for _, line := range p.prose {
		if match := heading.FindStringSubmatch(line); match != nil {
			anchor := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
			seen[anchor]++
			if seen[anchor] > 1 {
				anchor = fmt.Sprintf("%s-%d", anchor, seen[anchor]-1)
			}
			anchors = append(anchors, anchor)
		}
	}
	return anchors
}
