package payload

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

// A Shape describes the JSON that a Go type takes, for programs that lack the
// type. Its first entry is the type itself. Entries refer to each other by index,
// so that a type can contain itself.
type Shape []Type

// Type is an entry of a Shape.
type Type struct {
	Is       Sort    `json:",omitzero"`
	Fields   []Field `json:",omitzero"` // of an Object
	Item     int     `json:",omitzero"` // of a List or a Map
	Length   *int    `json:",omitzero"` // of a List that is a Go array
	Bits     int     `json:",omitzero"` // of an Integer
	Unsigned bool    `json:",omitzero"`
	Means    Meaning `json:",omitzero"`
}

// Field is a member of an Object.
type Field struct {
	Name   string
	Type   int
	Secret bool `json:",omitzero"`
}

// Sort is a sort of JSON value. It is stored.
type Sort string

// The sorts.
const (
	Anything Sort = "" // an interface, or a type that decodes itself
	Object   Sort = "object"
	Map      Sort = "map"
	List     Sort = "list"
	String   Sort = "string"
	Integer  Sort = "integer"
	Number   Sort = "number"
	Boolean  Sort = "boolean"
)

// Meaning is what a value stands for, where its sort does not show that. It is stored.
type Meaning string

// The meanings.
const (
	Time     Meaning = "time"     // a String in the form of RFC 3339
	Duration Meaning = "duration" // an Integer of nanoseconds
)

var meanings = map[reflect.Type]Meaning{reflect.TypeFor[time.Time](): Time, reflect.TypeFor[time.Duration](): Duration}

// ShapeOf returns the shape of T.
func ShapeOf[T any]() Shape {
	var shape Shape
	indexes := map[reflect.Type]int{}
	var add func(reflect.Type) int
	add = func(t reflect.Type) int {
		if t.Kind() == reflect.Pointer && t.Name() == "" {
			return add(t.Elem())
		}
		if index, known := indexes[t]; known {
			return index
		}
		index, entry := len(shape), Type{Is: sortOf(t), Means: meanings[t]}
		shape, indexes[t] = append(shape, Type{}), index
		switch entry.Is {
		case List, Map:
			entry.Item = add(t.Elem())
			if t.Kind() == reflect.Array {
				entry.Length = new(t.Len())
			}
		case Integer:
			entry.Bits, entry.Unsigned = t.Bits(), reflect.Zero(t).CanUint()
		case Object:
			for _, m := range members(t) {
				entry.Fields = append(entry.Fields, Field{m.name, add(m.valueType()), m.secret})
			}
		}
		shape[index] = entry
		return index
	}
	add(reflect.TypeFor[T]())
	return shape
}

func sortOf(t reflect.Type) Sort {
	switch p, zero := reflect.PointerTo(t), reflect.Zero(t); {
	case meanings[t] == Time:
		return String
	case p.Implements(reflect.TypeFor[json.Unmarshaler]()), t == reflect.TypeFor[json.Number]():
		return Anything
	case p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()), t.Kind() == reflect.String:
		return String
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return Anything // Bytes come as base64 or as a list.
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Array:
		return List
	case t.Kind() == reflect.Struct:
		return Object
	case t.Kind() == reflect.Map:
		return Map
	case t.Kind() == reflect.Bool:
		return Boolean
	case zero.CanInt(), zero.CanUint():
		return Integer
	case zero.CanFloat():
		return Number
	}
	return Anything
}

// A member is a field of a struct, or of one that it embeds, under its JSON name.
type member struct {
	reflect.StructField
	name   string
	depth  int
	secret bool
}

func (m member) valueType() reflect.Type {
	if slices.Contains(strings.Split(m.Tag.Get("json"), ",")[1:], "string") {
		return reflect.TypeFor[json.Number]() // The option applies to only some types, so the field takes any JSON.
	}
	return m.Type
}

// members returns the fields that JSON reads. Among fields with one name, the least deeply
// embedded wins. At the same depth a tagged one wins, and after a tie JSON reads none.
func members(t reflect.Type) []member {
	var all []member
	var collect func(path []reflect.Type, secret bool)
	collect = func(path []reflect.Type, secret bool) {
		for f := range path[len(path)-1].Fields() {
			switch inner := inlined(f); {
			case !encoded(f), slices.Contains(path, inner):
			case inner != nil:
				collect(append(slices.Clip(path), inner), secret || isSecret(f))
			default:
				all = append(all, member{f, cmp.Or(jsonName(f), f.Name), len(path), secret || isSecret(f)})
			}
		}
	}
	collect([]reflect.Type{t}, false)

	var winners []member
	for i, m := range all {
		beaten := false
		for k, rival := range all {
			tagWins := jsonName(m.StructField) != "" && jsonName(rival.StructField) == ""
			beaten = beaten || k != i && rival.name == m.name && (rival.depth < m.depth || rival.depth == m.depth && !tagWins)
		}
		if !beaten {
			winners = append(winners, m)
		}
	}
	return winners
}

// At returns an entry of the shape. An entry that it lacks takes any JSON.
func (s Shape) At(index int) Type {
	if index < 0 || index >= len(s) {
		return Type{}
	}
	return s[index]
}

// Sample returns an outline, for people, of the JSON that an entry takes.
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
