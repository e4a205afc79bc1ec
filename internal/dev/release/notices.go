package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// licenceName matches LICENSE, NOTICE.txt, LICENSE-3RD-PARTY.md and uPlot.LICENSE.
var licenceName = regexp.MustCompile(`(?i)(^|\.)(licen[cs]e|copying|notice|patents)(-[\w-]+)?(\.txt|\.md)?$`)

type goPackage struct {
	Dir, Root  string
	Standard   bool
	EmbedFiles []string
	Module     struct {
		Path, Version, Dir string
		Main               bool
	}
}

// thirdPartyNotices returns the licences of all that the platform's binary links or embeds.
func thirdPartyNotices(p platform) ([]byte, error) {
	listing, err := p.goTool("list", "-deps", "-json=Dir,Root,Standard,EmbedFiles,Module", mainPackage)
	if err != nil {
		return nil, err
	}
	paths := map[string]string{} // The keys are the titles of the licences.
	for packages := json.NewDecoder(strings.NewReader(listing)); packages.More(); {
		var pkg goPackage
		if err := packages.Decode(&pkg); err != nil {
			return nil, err
		}
		found, err := pkg.licences()
		if err != nil {
			return nil, err
		}
		maps.Copy(paths, found)
	}

	notices := []byte("The errand binary includes the following work of others.\n")
	rule := strings.Repeat("=", 80)
	for _, title := range slices.Sorted(maps.Keys(paths)) {
		text, err := os.ReadFile(paths[title])
		if err != nil {
			return nil, err
		}
		notices = fmt.Appendf(notices, "\n%s\n%s\n%s\n\n%s", rule, title, rule, text)
	}
	return notices, nil
}

// licences returns the paths of the third-party licences that cover a package, by title.
func (pkg goPackage) licences() (map[string]string, error) {
	paths := map[string]string{}
	switch {
	case pkg.Standard:
		paths["Go's runtime and standard library"] = filepath.Join(pkg.Root, "LICENSE")
	case pkg.Module.Main:
		for _, name := range pkg.EmbedFiles {
			if licenceName.MatchString(path.Base(name)) {
				paths["Embedded: "+path.Base(name)] = filepath.Join(pkg.Dir, name)
			}
		}
	default:
		// A folder within a module may hold copied code, under a licence of its own.
		for dir := pkg.Dir; strings.HasPrefix(dir, pkg.Module.Dir); dir = filepath.Dir(dir) {
			entries, err := os.ReadDir(dir)
			if err != nil {
				return nil, err
			}
			folder := pkg.Module.Path + filepath.ToSlash(strings.TrimPrefix(dir, pkg.Module.Dir))
			for _, entry := range entries {
				if !entry.IsDir() && licenceName.MatchString(entry.Name()) {
					paths[fmt.Sprintf("%s %s: %s", folder, pkg.Module.Version, entry.Name())] = filepath.Join(dir, entry.Name())
				}
			}
		}
		if len(paths) == 0 {
			return nil, fmt.Errorf("module %s has no licence file", pkg.Module.Path)
		}
	}
	return paths, nil
}
