package main

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestShippedPagesLinkOnlyToShippedFiles(t *testing.T) {
	t.Chdir("../../..")
	files, err := trackedFiles()
	if err != nil {
		t.Fatal(err)
	}
	relativeLink := regexp.MustCompile(`\]\(([\w./-]+)[#)]`)
	code := regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	for _, page := range files {
		if path.Ext(page.name) != ".md" {
			continue
		}
		for _, link := range relativeLink.FindAllStringSubmatch(code.ReplaceAllString(string(page.data), ""), -1) {
			target := path.Join(path.Dir(page.name), link[1])
			if !slices.ContainsFunc(files, func(f file) bool { return strings.HasPrefix(f.name+"/", target+"/") }) {
				t.Errorf("%s links to %s, which an archive lacks", page.name, target)
			}
		}
	}
}
