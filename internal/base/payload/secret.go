package payload

import (
	"bytes"
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// Secrets returns the JSON names of the fields within T that are tagged errand:"secret".
func Secrets[T any]() []string { return secrecyOf(reflect.TypeFor[T]()).names }

// HoldsInterface reports whether SecretsIn may find more in a T than Secrets does.
func HoldsInterface[T any]() bool { return secrecyOf(reflect.TypeFor[T]()).hasInterface }

// SecretsIn is Secrets for a value, and so includes the types that its interfaces hold.
func SecretsIn[T any](v *T) []string {
	s := secrecyOf(reflect.TypeFor[T]())
	if !s.hasInterface {
		return s.names
	}
	search := secretSearch{names: s.names, seen: map[reference]bool{}}
	search.visit(reflect.ValueOf(v))
	return search.names
}

// Union returns the names that are in either list. It changes neither.
func Union(a, b []string) []string {
	for _, name := range b {
		if !slices.Contains(a, name) {
			a = append(slices.Clip(a), name)
		}
	}
	return a
}

func isSecret(f reflect.StructField) bool { return f.Tag.Get("errand") == "secret" }

// secrecy is what a type alone says about its secrets.
type secrecy struct {
	names        []string
	hasInterface bool
}

// secrecies caches secrecy by type, since a search asks at each value.
var secrecies sync.Map

func secrecyOf(t reflect.Type) *secrecy {
	if known, ok := secrecies.Load(t); ok {
		return known.(*secrecy)
	}
	s := &secrecy{}
	walk(t, map[reflect.Type]bool{}, func(t reflect.Type) {
		s.hasInterface = s.hasInterface || t.Kind() == reflect.Interface
		if t.Kind() != reflect.Struct {
			return
		}
		for f := range t.Fields() {
			if !isSecret(f) {
				continue
			}
			hidden := []reflect.StructField{f}
			if inner := inlined(f); inner != nil {
				hidden = reflect.VisibleFields(inner)
			}
			for _, f := range hidden {
				s.names = append(s.names, cmp.Or(jsonName(f), f.Name))
			}
		}
	})
	slices.Sort(s.names)
	s.names = slices.Compact(s.names)
	secrecies.Store(t, s)
	return s
}

type secretSearch struct {
	names []string
	seen  map[reference]bool // a value that encodes itself may contain itself
}

type reference struct {
	typ     reflect.Type
	address uintptr
	length  int
}

func (s *secretSearch) visit(v reflect.Value) {
	if !v.IsValid() {
		return
	}
	secrecy := secrecyOf(v.Type())
	s.names = Union(s.names, secrecy.names)
	if !secrecy.hasInterface || s.visited(v) {
		return
	}
	switch v.Kind() {
	case reflect.Interface, reflect.Pointer:
		s.visit(v.Elem())
	case reflect.Slice, reflect.Array, reflect.Map:
		for _, item := range v.Seq2() {
			s.visit(item)
		}
	case reflect.Struct:
		for f, field := range v.Fields() {
			if encoded(f) {
				s.visit(field)
			}
		}
	}
}

func (s *secretSearch) visited(v reflect.Value) bool {
	var r reference
	switch v.Kind() {
	case reflect.Pointer, reflect.Map:
		r = reference{v.Type(), v.Pointer(), 0}
	case reflect.Slice:
		r = reference{v.Type(), v.Pointer(), v.Len()}
	default:
		return false
	}
	before := s.seen[r]
	s.seen[r] = true
	return before
}

const mask = `"********"`

// Mask is MaskMembers, but hides a lone string whole, as that has no members to tell apart.
func Mask(data []byte, names []string) []byte {
	if len(names) > 0 && bytes.HasPrefix(bytes.TrimSpace(data), []byte(`"`)) {
		return []byte(mask)
	}
	return MaskMembers(data, names)
}

// MaskMembers hides the values of the named members, at any depth and in any case, as
// the decoder would match them. All other bytes stay as they are. Text that is
// not JSON is hidden whole.
func MaskMembers(data []byte, names []string) []byte {
	if len(names) == 0 {
		return data
	}
	var out []byte
	copied := 0
	decoder := newScanner(data)
	var scan func() error
	scan = func() error {
		open, err := decoder.Token()
		if open != json.Delim('{') && open != json.Delim('[') {
			return err
		}
		for err == nil && decoder.More() {
			var key json.Token
			if open == json.Delim('{') {
				key, err = decoder.Token()
			}
			name, isMember := key.(string)
			if err != nil || !isMember || !slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) }) {
				err = cmp.Or(err, scan())
				continue
			}
			var value json.RawMessage
			err = decoder.Decode(&value)
			end := int(decoder.InputOffset())
			out, copied = append(append(out, data[copied:end-len(value)]...), mask...), end
		}
		if err == nil {
			_, err = decoder.Token()
		}
		return err
	}
	if !json.Valid(data) || scan() != nil {
		return []byte(mask)
	}
	return append(out, data[copied:]...)
}

// Contains reports whether JSON has the lower-case text in it, as written or
// within a string once its escapes are read.
func Contains(data []byte, text string) bool {
	if bytes.Contains(bytes.ToLower(data), []byte(text)) {
		return true
	}
	if !bytes.Contains(data, []byte(`\`)) {
		return false
	}
	for decoder := newScanner(data); ; {
		token, err := decoder.Token()
		if s, ok := token.(string); ok && strings.Contains(strings.ToLower(s), text) {
			return true
		}
		if err != nil {
			return false
		}
	}
}
