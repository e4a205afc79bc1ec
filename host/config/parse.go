package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v4"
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
		quoted, _ := json.Marshal(text) // A string always encodes.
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
		out.WriteString(strings.ToLower(n.text)) // YAML allows True.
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

const maxJSONBrackets = 20_000

// parseJSON reads JSON that may have comments and trailing commas.
func parseJSON(text []byte, at func(line int) origin) (*node, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, errors.New("json: the file is empty; write {} for no settings")
	}
	// hujson recurses without limit, and this bounds the depth without a second parser.
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxJSONBrackets {
		return nil, fmt.Errorf("json: it opens over %d brackets", maxJSONBrackets)
	}
	text = append(text, '\n') // A comment on the last line needs a line break to end it.
	root, err := hujson.Parse(text)
	if err != nil {
		return nil, explainJSON(err)
	}

	line, counted := 1, 0 // Values come in the order of the text.
	var convert func(hujson.Value) *node
	convert = func(v hujson.Value) *node {
		line += lineAt(text[counted:], v.StartOffset-counted) - 1
		counted = v.StartOffset
		n := &node{origin: at(line)}
		switch v := v.Value.(type) {
		case *hujson.Object:
			n.kind = section
			for _, m := range v.Members {
				n.members = append(n.members, member{convert(m.Name).text, convert(m.Value)})
			}
		case *hujson.Array:
			n.kind = list
			for _, item := range v.Elements {
				n.items = append(n.items, convert(item))
			}
		case hujson.Literal:
			if v.Kind() != 'n' {
				n.kind, n.text, n.literal = scalar, v.String(), v.Kind() != '"'
			}
		}
		return n
	}
	return convert(root), nil
}

// explainJSON leaves out the value that the parser quotes, which may be a password.
func explainJSON(err error) error {
	if where, _, found := strings.Cut(err.Error(), "invalid literal: "); found {
		return errors.New(where + `invalid value; text needs double quotes, must end on its line, and has \\ for each backslash`)
	}
	return err
}

func parseYAML(text []byte, at func(line int) origin) (*node, error) {
	root := &node{origin: at(1)}
	converter := yamlConverter{at: at, left: maxYAMLNodes}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return nil, explainYAML(err)
		}
		n, err := converter.convert(document.Content[0])
		switch {
		case err != nil:
			return nil, err
		case root.kind == null:
			root = n
		case n.kind != null:
			return nil, yamlError(&document, "a second document begins here, and settings take one")
		}
	}
}

// explainYAML adds the remedy to the parser's two most puzzling messages.
func explainYAML(err error) error {
	switch where, _, unknownAnchor := strings.Cut(err.Error(), "unknown anchor"); {
	case unknownAnchor: // The anchor's name may be a password.
		return errors.New(where + "unknown anchor; a value that begins with * needs quotes")
	case strings.Contains(err.Error(), "expected alphabetic or numeric"):
		return fmt.Errorf("%w; a value that begins with * or &, such as cron text, needs quotes", err)
	case strings.Contains(err.Error(), "cannot start any token"):
		return fmt.Errorf("%w; indent with spaces, not tabs, and quote a value that begins with @, %% or `", err)
	}
	return err
}

// Aliases let a small file stand for a huge tree, or an endless one.
const maxYAMLNodes = 1_000_000

type yamlConverter struct {
	at   func(line int) origin
	left int
	open []*yaml.Node // the aliases being expanded
}

func (c *yamlConverter) convert(y *yaml.Node) (*node, error) {
	c.left--
	if c.left < 0 {
		return nil, yamlError(y, fmt.Sprintf("the file expands to over %d values", maxYAMLNodes))
	}
	n := &node{origin: c.at(y.Line)}
	switch y.Kind {
	case yaml.AliasNode:
		if slices.Contains(c.open, y) {
			return nil, yamlError(y, "the alias *"+y.Value+" contains itself")
		}
		c.open = append(c.open, y)
		defer func() { c.open = c.open[:len(c.open)-1] }()
		return c.convert(y.Alias)
	case yaml.MappingNode:
		n.kind = section
		return n, c.addMembers(n, y)
	case yaml.SequenceNode:
		n.kind = list
		for _, child := range y.Content {
			item, err := c.convert(child)
			if err != nil {
				return nil, err
			}
			n.items = append(n.items, item)
		}
		return n, nil
	}

	switch tag := y.ShortTag(); tag {
	case "!!null":
	case "!!bool", "!!int", "!!float":
		n.kind, n.text, n.literal = scalar, y.Value, json.Valid([]byte(strings.ToLower(y.Value)))
	case "!!str", "!!timestamp":
		n.kind, n.text = scalar, y.Value
	default:
		// Dropping it would cut the start off a password such as "!abc def".
		return nil, yamlError(y, "a value that begins with ! needs quotes")
	}
	return n, nil
}

func (c *yamlConverter) addMembers(n *node, y *yaml.Node) error {
	var inherited []*node
	taken := map[string]bool{}
	for pair := range slices.Chunk(y.Content, 2) {
		key := pair[0]
		if key.Kind != yaml.ScalarNode {
			return yamlError(key, "a key must be plain text")
		}
		value, err := c.convert(pair[1])
		switch {
		case err != nil:
			return err
		case key.ShortTag() != "!!merge":
			value.origin = c.at(key.Line)
			n.members = append(n.members, member{key.Value, value})
			taken[key.Value] = true
		case value.kind == list:
			inherited = append(inherited, value.items...)
		default:
			inherited = append(inherited, value)
		}
	}
	for _, parent := range inherited {
		if parent.kind != section {
			return yamlError(y, "<< takes a section of keys, or a list of them")
		}
		for _, m := range parent.members {
			if !taken[m.key] {
				n.members = append(n.members, m)
				taken[m.key] = true
			}
		}
	}
	return nil
}

func yamlError(y *yaml.Node, problem string) error {
	return fmt.Errorf("yaml: line %d: %s", y.Line, problem)
}
