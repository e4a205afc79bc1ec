package config

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A node is a piece of settings as some source wrote it. Scalars stay text until
// their field's type is known, so 010 or 1.10 in a string field is not altered.
type node struct {
	kind    kind
	text    string   // of a scalar
	literal bool     // the scalar is a JSON number or boolean, not a string
	items   []*node  // of a list
	members []member // of a section
	origin
}

type kind int

const (
	null kind = iota
	scalar
	list
	section
)

func (k kind) String() string {
	return [...]string{"nothing", "a single value", "a list", "a section of keys"}[k]
}

type member struct {
	key   string
	value *node
}

type origin struct {
	source source
	where  string // a file and line, a variable or a flag
}

type source int

const (
	fromFile source = iota
	fromVariable
	fromFlag
)

// nest puts n under the keys of path, outermost first.
func nest(path []string, n *node) *node {
	for _, key := range slices.Backward(path) {
		n = &node{kind: section, members: []member{{key, n}}, origin: n.origin}
	}
	return n
}

// splitKey splits logging.format or Logging:Format. Colons win, which is how to
// write a map key that has a dot.
func splitKey(key string) []string {
	if strings.Contains(key, ":") {
		return strings.Split(key, ":")
	}
	return strings.Split(key, ".")
}

// writeJSON writes n for a json.RawMessage field.
func (n *node) writeJSON(out *bytes.Buffer) {
	quote := func(text string) {
		quoted, _ := json.Marshal(text) // a string always encodes
		out.Write(quoted)
	}
	comma := func(i int) {
		if i > 0 {
			out.WriteByte(',')
		}
	}
	switch {
	case n.kind == null:
		out.WriteString("null")
	case n.kind == list:
		out.WriteByte('[')
		for i, item := range n.items {
			comma(i)
			item.writeJSON(out)
		}
		out.WriteByte(']')
	case n.kind == section:
		out.WriteByte('{')
		for i, m := range n.members {
			comma(i)
			quote(m.key)
			out.WriteByte(':')
			m.value.writeJSON(out)
		}
		out.WriteByte('}')
	case n.source != fromFile:
		out.WriteString(n.text)
	case n.literal:
		out.WriteString(strings.ToLower(n.text)) // YAML allows True
	default:
		quote(n.text)
	}
}

// printable escapes what a terminal would act on instead of showing.
func printable(text string) string {
	if isPrintable(text) {
		return text
	}
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

func isPrintable(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) || r == utf8.RuneError })
}
