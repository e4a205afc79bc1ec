// Package payload turns arguments and results into JSON and back without
// changing them on the way.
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
	// The encoder escapes only the U+FFFD that it put in, so one that it made
	// is no longer escaped after a round trip.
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

// Decode reads JSON into v. Numbers that land in an interface become json.Number,
// which keeps every digit.
func Decode(data []byte, v any) error { return newScanner(data).Decode(v) }

// Decoder returns the quickest function that decodes into a T as Decode does.
func Decoder[T any]() func([]byte, *T) error {
	open := false
	walk(reflect.TypeFor[T](), map[reflect.Type]bool{}, func(t reflect.Type) { open = open || t.Kind() == reflect.Interface })
	switch {
	case reflect.TypeFor[T]() == reflect.TypeFor[json.RawMessage]():
		return func(data []byte, v *T) error {
			*any(v).(*json.RawMessage) = slices.Clone(data)
			return nil
		}
	case open:
		return func(data []byte, v *T) error { return Decode(data, v) }
	}
	return func(data []byte, v *T) error { return json.Unmarshal(data, v) }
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
		switch seen[t] = true; t.Kind() {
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

func jsonName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return name
}

// inlined returns the struct whose fields JSON writes in place of f, or nil.
func inlined(f reflect.StructField) reflect.Type {
	t := f.Type
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if !f.Anonymous || t.Kind() != reflect.Struct || jsonName(f) != "" {
		return nil
	}
	return t
}
