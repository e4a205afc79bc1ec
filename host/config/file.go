package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = 1 << 20

var extensions = []string{".json", ".yaml", ".yml"}

// findFiles returns those that exist of the settings file and its overlay. A file
// that was asked for by name is returned regardless, so that reading it fails.
func findFiles(file, name, environment string) ([]string, error) {
	var files []string
	stems, endings := []string{name, name + "." + environment}, extensions
	if file != "" {
		extension := filepath.Ext(file)
		files = []string{file}
		stems = []string{strings.TrimSuffix(file, extension) + "." + environment}
		endings = append([]string{extension}, extensions...)
	}
	for _, stem := range stems {
		found := lookUp(stem, endings)
		if len(found) > 1 {
			return nil, fmt.Errorf("more than one settings file fits: %s; keep one", printable(strings.Join(found, ", ")))
		}
		files = append(files, found...)
	}
	return files, nil
}

// lookUp ignores case, so that a folder made on Windows means the same on Linux.
func lookUp(stem string, endings []string) (found []string) {
	dir, base := filepath.Dir(stem), filepath.Base(stem)
	entries, err := os.ReadDir(dir)
	if err != nil {
		// A folder may let its files be opened and yet not be listed.
		for _, ending := range slices.Compact(slices.Sorted(slices.Values(endings))) {
			if _, err := os.Stat(stem + ending); err == nil {
				found = append(found, stem+ending)
			}
		}
		return found
	}
	for _, entry := range entries {
		if slices.ContainsFunc(endings, func(ending string) bool { return strings.EqualFold(entry.Name(), base+ending) }) {
			found = append(found, filepath.Join(dir, entry.Name()))
		}
	}
	return found
}

func readFile(path string) (*node, error) {
	name := printable(path)
	text, err := readText(path)
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return nil, fmt.Errorf("%s: cannot read the settings: %w", name, err)
	}

	parse, format := parseYAML, "YAML"
	if extension := strings.ToLower(filepath.Ext(path)); extension == ".json" || extension == ".jsonc" {
		parse, format = parseJSON, "JSON"
	}
	root, err := parse(text, func(line int) origin { return origin{fromFile, fmt.Sprintf("%s:%d", name, line)} })
	if err != nil {
		_, detail, _ := strings.Cut(err.Error(), ": ") // The error begins with the parser's name.
		return nil, fmt.Errorf("%s: malformed %s: %s", name, format, printable(detail))
	}
	// These serve editors and YAML anchors, not the program.
	root.members = slices.DeleteFunc(root.members, func(m member) bool {
		return m.key == "$schema" || strings.HasPrefix(m.key, "x-")
	})
	return root, nil
}

func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(encoding.UTF8Validator)), maxFileSize+1))
	switch {
	case errors.Is(err, encoding.ErrInvalidUTF8):
		return nil, fmt.Errorf("line %d is not UTF-8; save the file in that encoding", lineAt(text, len(text)))
	case len(text) > maxFileSize:
		return nil, fmt.Errorf("the file is over %d MiB", maxFileSize>>20)
	}
	return text, err
}

func lineAt(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }
