package payload

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"
)

// Encode returns v as JSON. A json.RawMessage is kept byte for byte, and an
// empty one is null.
func Encode[T any](v T) ([]byte, error) {
	if raw, ok := any(&v).(*json.RawMessage); ok {
		if len(*raw) == 0 {
			return []byte("null"), nil
		}
		if !utf8.Valid(*raw) {
			return nil, errors.New("the JSON is not UTF-8")
		}
		return slices.Clone(*raw), json.Unmarshal(*raw, new(anything))
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(&v); err != nil {
		return nil, err
	}
	return out.Bytes()[:out.Len()-1], nil
}

// anything takes any JSON, so that decoding into it only checks the syntax.
type anything struct{}

func (*anything) UnmarshalJSON([]byte) error { return nil }

// EncodeExactly is Encode, but refuses a string that JSON cannot hold, where
// Encode would put U+FFFD for each bad byte.
func EncodeExactly[T any](v T) ([]byte, error) {
	data, err := Encode(v)
	// The encoder escapes a U+FFFD only where it replaced a bad byte, so such an
	// escape is gone after a round trip.
	if replaced := []byte(`\ufffd`); err == nil && bytes.Contains(data, replaced) {
		var back T
		if Decode(data, &back) == nil {
			if again, _ := Encode(back); bytes.Count(again, replaced) < bytes.Count(data, replaced) {
				return nil, errors.New("a string is not UTF-8; use []byte for binary data")
			}
		}
	}
	return data, err
}

// walk visits t and the types within it, once each.
func walk(t reflect.Type, seen map[reflect.Type]bool, visit func(reflect.Type)) {
	if seen[t] {
		return
	}
	seen[t] = true
	visit(t)
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		walk(t.Elem(), seen, visit)
	case reflect.Struct:
		for f := range t.Fields() {
			if f.IsExported() || f.Anonymous {
				walk(f.Type, seen, visit)
			}
		}
	}
}

// Opaque reports whether T is, or is a collection of, a struct with fields of
// which JSON would keep none.
func Opaque[T any]() bool {
	t := reflect.TypeFor[T]()
	for seen := map[reflect.Type]bool{}; !seen[t] && !encodesItself(t); t = t.Elem() {
		seen[t] = true
		switch t.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		case reflect.Struct:
			fields := slices.DeleteFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return inlined(f) != nil })
			return len(fields) > 0 && !slices.ContainsFunc(fields, reflect.StructField.IsExported)
		default:
			return false
		}
	}
	return false
}

func encodesItself(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[json.Marshaler]()) || p.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

// encoded reports whether JSON includes f, or the fields within it.
func encoded(f reflect.StructField) bool {
	return f.Tag.Get("json") != "-" && (f.IsExported() || f.Anonymous && isStruct(f.Type))
}

func isStruct(t reflect.Type) bool {
	return t.Kind() == reflect.Struct || t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct
}

func jsonName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return name
}

// inlined returns the struct whose fields JSON writes in place of f, or nil.
func inlined(f reflect.StructField) reflect.Type {
	switch {
	case !f.Anonymous || !isStruct(f.Type) || jsonName(f) != "":
		return nil
	case f.Type.Kind() == reflect.Pointer:
		return f.Type.Elem()
	}
	return f.Type
}
