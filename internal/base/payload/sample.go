package payload

import (
	"fmt"
	"strings"
)

// At returns an entry of the shape. One that it lacks takes anything.
func (s Shape) At(index int) Type {
	if index < 0 || index >= len(s) {
		return Type{}
	}
	return s[index]
}

// Sample returns a hint, for people, at the JSON that an entry takes.
func (s Shape) Sample(index int) string { return s.sample(index, 2) }

func (s Shape) sample(index, depth int) string {
	t := s.At(index)
	switch {
	case t.Is == String:
		return `""`
	case t.Is == Integer, t.Is == Number:
		return "0"
	case t.Is == Boolean:
		return "false"
	case t.Is == Anything, depth == 0:
		return "…"
	case t.Is == List:
		return "[" + s.sample(t.Item, depth-1) + "]"
	case t.Is == Map:
		return `{"key": ` + s.sample(t.Item, depth-1) + "}"
	}
	members := make([]string, len(t.Fields))
	for i, f := range t.Fields {
		members[i] = fmt.Sprintf("%q: %s", f.Name, s.sample(f.Type, depth-1))
	}
	return "{" + strings.Join(members, ", ") + "}"
}
