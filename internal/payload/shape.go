package payload

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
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
		return Anything // bytes come as base64 or as a list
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
		return reflect.TypeFor[json.Number]() // the option applies to only some types, so this takes any
	}
	return m.Type
}

// members returns the fields that JSON reads. Of those with one name the least
// deeply embedded counts, or at the same depth the tagged one, or after a tie none.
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

// NeedsValue reports whether the type holds something that null would leave unset.
func (s Shape) NeedsValue() bool {
	if len(s) == 0 {
		return false
	}
	return len(s[0].Fields) > 0 || slices.Contains([]Sort{String, Integer, Number, Boolean}, s[0].Is)
}

// Zero returns the shortest JSON for a type that needs a value.
func (s Shape) Zero() string {
	return map[Sort]string{Object: "{}", String: `""`, Integer: "0", Number: "0", Boolean: "false"}[s[0].Is]
}

// Check refuses JSON of which the type would drop a part, or that has a value of
// the wrong sort. The error names the field and quotes no value.
func (s Shape) Check(data []byte) error { return s.checkBeside(data, nil) }

// checkBeside is Check, but lets a field pass that is also in own.
func (s Shape) checkBeside(data []byte, own any) error {
	var value any
	if len(s) == 0 || s[0].Is == Anything {
		return nil
	}
	if err := Decode(data, &value); err != nil {
		return err
	}
	return s.check(0, value, own, "", false)
}

func (s Shape) check(index int, value, own any, path string, secret bool) error {
	if index < 0 || index >= len(s) || s[index].Is == Anything || value == nil {
		return nil
	}
	t := s[index]
	if got := sortOfValue(value); got != t.Is && (got != Object || t.Is != Map) && (got != Integer || t.Is != Number) {
		return fmt.Errorf("%s is %s, not %s", place(path), got.phrase(), t.Is.phrase())
	}
	if want := t.misfit(value); want != "" {
		return fmt.Errorf("%s is not %s", place(path), want)
	}
	items, _ := value.([]any)
	if t.Length != nil && len(items) > *t.Length {
		return fmt.Errorf("%s has %d items, and there is room for %d", place(path), len(items), *t.Length)
	}
	ownItems, _ := own.([]any)
	for i, item := range items {
		var ownItem any
		if i < len(ownItems) {
			ownItem = ownItems[i]
		}
		if err := s.check(t.Item, item, ownItem, fmt.Sprintf("%s[%d]", path, i), secret); err != nil {
			return err
		}
	}
	object, _ := value.(map[string]any)
	ownObject, _ := own.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(object)) {
		f, known := t.field(name)
		ownValue, computed := ownObject[name]
		switch {
		case !known && computed:
			continue
		case !known && secret:
			return fmt.Errorf("%s has an unknown field within it", place(path))
		case !known:
			return fmt.Errorf("the field %.200q is unknown; %s", join(path, name), t.listFields())
		}
		if err := s.check(f.Type, object[name], ownValue, join(path, f.Name), secret || f.Secret); err != nil {
			return err
		}
	}
	return nil
}

// misfit says what a value of the right sort should have been, if the type cannot hold it.
func (t Type) misfit(value any) (want string) {
	text, _ := value.(string)
	number, _ := value.(json.Number)
	switch {
	case t.Means == Time:
		if new(time.Time).UnmarshalText([]byte(text)) != nil {
			return "a time such as 2030-01-31T08:00:00Z"
		}
	case t.Unsigned:
		if _, err := strconv.ParseUint(string(number), 10, t.Bits); err != nil {
			return fmt.Sprintf("within the range of a uint%d", t.Bits)
		}
	case t.Bits > 0:
		if _, err := strconv.ParseInt(string(number), 10, t.Bits); err != nil {
			return fmt.Sprintf("within the range of an int%d", t.Bits)
		}
	}
	return ""
}

// field finds a member as the decoder does: exactly, or else in any case. A map's
// keys are values too, so each goes by the name "*".
func (t Type) field(name string) (Field, bool) {
	if t.Is == Map {
		return Field{Name: "*", Type: t.Item}, true
	}
	i := slices.IndexFunc(t.Fields, func(f Field) bool { return f.Name == name })
	if i < 0 {
		i = slices.IndexFunc(t.Fields, func(f Field) bool { return strings.EqualFold(f.Name, name) })
	}
	if i < 0 {
		return Field{}, false
	}
	return t.Fields[i], true
}

func (t Type) listFields() string {
	if len(t.Fields) == 0 {
		return "the type has no fields"
	}
	names := make([]string, len(t.Fields))
	for i, f := range t.Fields {
		names[i] = f.Name
	}
	return fmt.Sprintf("the fields are %.400s", strings.Join(names, ", "))
}

func join(path, name string) string { return strings.TrimPrefix(path+"."+name, ".") }

func place(path string) string {
	if path == "" {
		return "the value"
	}
	return fmt.Sprintf("the field %.200q", path)
}

func sortOfValue(value any) Sort {
	switch value := value.(type) {
	case map[string]any:
		return Object
	case []any:
		return List
	case bool:
		return Boolean
	case json.Number:
		if strings.ContainsAny(string(value), ".eE") {
			return Number
		}
		return Integer
	}
	return String
}

func (s Sort) phrase() string {
	switch s {
	case Object, Map:
		return "an object"
	case Integer:
		return "an integer"
	}
	return "a " + string(s)
}
