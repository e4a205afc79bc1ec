package webjobs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/errand/errand/script/internal/bundle"
)

// SettingsFile is the name of a script's settings, and MaxSettings its largest size.
// That also bounds the depth to which hujson recurses.
const (
	SettingsFile = "settings.job"
	MaxSettings  = 64 << 10
)

// parseCommented reads a file that holds an object, and keeps its comments.
func parseCommented(data []byte) (*hujson.Value, error) {
	if len(data) > MaxSettings {
		return nil, fmt.Errorf("the file is over %d KiB", MaxSettings>>10)
	}
	text := bundle.DecodeText(data)
	if len(bytes.TrimSpace(text)) == 0 {
		text = []byte("{}")
	}
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n")) // Only a line feed ends a comment.
	}
	if bytes.Contains(text, []byte{0}) {
		return nil, errors.New("it is not UTF-8 and has no byte-order mark; save it as UTF-8")
	}
	root, err := hujson.Parse(append(text, '\n')) // A comment on the last line must be ended too.
	if err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), "hujson: "))
	}
	if root.Value.Kind() != '{' {
		return nil, errors.New("it must hold one JSON object")
	}
	return &root, nil
}

// parseObject returns a settings.job as standard JSON, and its members.
func parseObject(data []byte) (standard json.RawMessage, members map[string]json.RawMessage, err error) {
	root, err := parseCommented(data)
	if err != nil {
		return nil, nil, err
	}
	root.Minimize()
	standard = root.Pack()
	if bytes.ContainsRune(standard, '\uFFFD') {
		return nil, nil, errors.New("a value is not UTF-8; save the file in that encoding")
	}
	err = json.Unmarshal(standard, &members)
	return standard, members, err
}

// An Edit changes the object of a settings.job.
type Edit func(*hujson.Object)

// EditSettings returns a settings.job with some edits. If they change nothing, it returns the same bytes.
func EditSettings(file []byte, edits ...Edit) ([]byte, error) {
	root, err := parseCommented(file)
	if err != nil {
		return nil, err
	}
	before := root.Pack()
	for _, edit := range edits {
		edit(root.Value.(*hujson.Object))
	}
	if after := root.Pack(); !bytes.Equal(after, before) {
		return append(bytes.TrimSpace(after), '\n'), nil
	}
	return file, nil
}

// Set returns the edit that gives a key a value. A nil value leaves the key alone, and a zero one removes it.
func Set[T comparable](key string, value *T) Edit {
	isKey := func(m hujson.ObjectMember) bool { return m.Name.Value.(hujson.Literal).String() == key }
	return func(object *hujson.Object) {
		switch {
		case value == nil:
			return
		case *value == *new(T):
			object.Members = slices.DeleteFunc(object.Members, isKey)
		case !slices.ContainsFunc(object.Members, isKey):
			name := hujson.Value{BeforeExtra: hujson.Extra("\n  "), Value: hujson.String(key)}
			object.Members = append(object.Members, hujson.ObjectMember{Name: name, Value: hujson.Value{BeforeExtra: hujson.Extra(" ")}})
		}
		text, _ := json.Marshal(value) // Text and booleans always encode.
		for i, m := range object.Members {
			if isKey(m) { // A key may be there twice.
				object.Members[i].Value.Value = hujson.Literal(text)
			}
		}
	}
}
