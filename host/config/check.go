package config

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// A tree is settings in the form in which layers are merged. Its values are strings,
// lists ([]any) and trees.
type tree = map[string]any

// A checker checks each layer against the settings' type while it still knows
// where every key was written, and respells the keys so that layers line up.
type checker struct {
	onUnknownKey func(error)
	errs         []error
}

// value returns n as the value of a tree, or nil if it sets nothing. The earlier
// layers' value is needed to change one item of a list and to match map keys.
func (c *checker) value(n *node, t reflect.Type, path string, earlier any) any {
	if n.kind == null {
		return nil
	}
	t = indirect(t)
	before, _ := earlier.(tree)
	switch {
	case t == rawJSONType && (n.source == fromFile || n.kind == scalar):
		var text bytes.Buffer
		n.writeJSON(&text)
		return c.scalar(&node{text: text.String(), origin: n.origin}, t, path)
	case t == levelsType && n.kind == scalar:
		return c.mapping(nest([]string{defaultLevelKey}, n), t, path, before)
	case isScalar(t):
		if c.expect(n, scalar, path) {
			return c.scalar(n, t, path)
		}
	case t.Kind() == reflect.Slice:
		items, _ := earlier.([]any)
		return c.list(n, t.Elem(), path, items)
	case t.Kind() == reflect.Struct:
		if c.expect(n, section, path) {
			return c.structure(n, t, path, before)
		}
	case t.Kind() == reflect.Map && t.Key().Kind() == reflect.String:
		if c.expect(n, section, path) {
			return c.mapping(n, t, path, before)
		}
	default:
		c.fail(n, path, "a field of type %v cannot be set from settings", t)
	}
	return nil
}

func (c *checker) scalar(n *node, t reflect.Type, path string) any {
	if _, err := parseScalar(n.text, t); err != nil {
		c.fail(n, path, "cannot use %.60q: %.200s", n.text, printable(err.Error()))
	}
	return n.text
}

func (c *checker) structure(n *node, t reflect.Type, path string, earlier tree) tree {
	out, seen := tree{}, map[string]*node{}
	for _, m := range n.members {
		keys := splitKey(m.key)
		f, ok := findField(t, keys[0])
		if !ok {
			c.unknown(m.value, join(path, m.key), t)
			continue
		}
		if c.repeated(seen, fold(strings.Join(keys, ":")), m, path) {
			continue
		}
		// Keys such as urls:0 and urls:1 reach one field twice.
		before := overlay(earlier[f.key], out[f.key])
		if value := c.value(nest(keys[1:], m.value), f.Type, join(path, keys[0]), before); value != nil {
			out[f.key] = overlay(out[f.key], value)
		}
	}
	return out
}

func (c *checker) mapping(n *node, t reflect.Type, path string, earlier tree) tree {
	out, seen := tree{}, map[string]*node{}
	for _, m := range n.members {
		key := m.key
		if t == levelsType {
			key = strings.ToLower(key)
		}
		if t == levelsType || n.source != fromFile {
			key = sameKey(key, earlier)
		}
		if c.repeated(seen, key, m, path) {
			continue
		}
		if value := c.value(m.value, t.Elem(), join(path, m.key), earlier[key]); value != nil {
			out[key] = value
		}
	}
	return out
}

// sameKey finds the one earlier key that key is another spelling of. A variable
// cannot spell X-Api-Key, and should not have to.
func sameKey(key string, earlier tree) string {
	matches := slices.DeleteFunc(slices.Collect(maps.Keys(earlier)), func(other string) bool { return fold(other) != fold(key) })
	if len(matches) == 1 {
		return matches[0]
	}
	return key
}

func (c *checker) list(n *node, item reflect.Type, path string, earlier []any) any {
	items := n.items
	switch {
	case n.kind == section:
		return c.changeItems(n, item, path, earlier)
	case n.kind == scalar && !isScalar(indirect(item)):
		c.expect(n, list, path)
	case n.kind == scalar && n.source == fromFile:
		items = []*node{n}
	case n.kind == scalar:
		for text := range strings.SplitSeq(n.text, ",") {
			text = strings.TrimSpace(text)
			if text != "" {
				items = append(items, &node{kind: scalar, text: text, origin: n.origin})
			}
		}
	}
	out := make([]any, len(items))
	for i, child := range items {
		at := join(path, strconv.Itoa(i))
		if child.kind == null {
			c.fail(child, at, "the item is empty")
		}
		out[i] = c.value(child, item, at, nil)
	}
	return out
}

// changeItems applies keys that are indexes to the list of the earlier layers.
func (c *checker) changeItems(n *node, item reflect.Type, path string, earlier []any) any {
	out := slices.Clone(earlier)
	for _, m := range n.members {
		i, err := strconv.Atoi(m.key)
		switch {
		case err != nil || i < 0:
			c.expect(n, list, path)
			return nil
		case m.value.kind == null:
			continue
		case i > len(out):
			c.fail(m.value, join(path, m.key), "the list has no item %d before this one; items count from 0", len(out))
			return nil
		case i == len(out):
			out = append(out, nil)
		}
		out[i] = overlay(out[i], c.value(m.value, item, join(path, m.key), out[i]))
	}
	return out
}

// overlay returns later merged over earlier, and changes neither.
func overlay(earlier, later any) any {
	under, _ := earlier.(tree)
	over, _ := later.(tree)
	switch {
	case later == nil:
		return earlier
	case under == nil || over == nil:
		return later
	}
	merged := maps.Clone(under)
	for key, value := range over {
		merged[key] = overlay(under[key], value)
	}
	return merged
}

func (c *checker) expect(n *node, want kind, path string) bool {
	if n.kind != want {
		c.fail(n, path, "want %v, not %v", want, n.kind)
	}
	return n.kind == want
}

func (c *checker) repeated(seen map[string]*node, key string, m member, path string) bool {
	first, ok := seen[key]
	if ok {
		c.fail(m.value, join(path, m.key), "already set at %s", first.where)
	} else {
		seen[key] = m.value
	}
	return ok
}

func (c *checker) unknown(n *node, path string, parent reflect.Type) {
	var known []string
	for _, f := range fields(parent) {
		known = append(known, f.label())
	}
	err := problem(n, path, "unknown key; the keys here are "+strings.Join(known, ", "))
	if c.onUnknownKey != nil && n.source != fromFlag {
		c.onUnknownKey(err)
	} else {
		c.errs = append(c.errs, err)
	}
}

func (c *checker) fail(n *node, path, format string, args ...any) {
	c.errs = append(c.errs, problem(n, path, fmt.Sprintf(format, args...)))
}

func problem(n *node, path, text string) error {
	if path == "" {
		return fmt.Errorf("%s: %s", n.where, text)
	}
	return fmt.Errorf("%s: %.200s: %s", n.where, printable(path), text)
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}
