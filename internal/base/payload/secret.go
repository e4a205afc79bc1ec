package payload

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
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
	seen  map[reference]bool // A value that encodes itself may contain itself.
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

// Unmask takes JSON that someone edited from Mask(original, names), and puts back each
// secret whose mask was left where it was. A mask anywhere else is an error, so that no
// secret moves into view and no mask is stored. The result is compact.
func Unmask(edited, original []byte, names []string) ([]byte, error) {
	var compact bytes.Buffer
	if err := json.Compact(&compact, edited); err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return compact.Bytes(), nil
	}
	return unmask(compact.Bytes(), compacted(Mask(original, names)), compacted(original), "")
}

// compacted returns nil for text that is not JSON.
func compacted(data []byte) []byte {
	var out bytes.Buffer
	if json.Compact(&out, data) != nil {
		return nil
	}
	return out.Bytes()
}

// maxMaskPath bounds the work, since each level reads all that lies below it.
const maxMaskPath = 200

// unmask works on one value: as it was edited, as it was shown and as it is stored.
func unmask(edited, shown, original []byte, path string) ([]byte, error) {
	switch {
	case !bytes.Contains(edited, []byte(mask)):
		return edited, nil
	case bytes.Equal(edited, shown):
		return original, nil
	case string(edited) == mask:
		return nil, fmt.Errorf("%s holds a secret's mask, but is new or in a part of a list that has changed; give its value", subject(path))
	case edited[0] == '"':
		return edited, nil
	}
	if len(path) > maxMaskPath {
		return nil, fmt.Errorf("%s is nested too deeply to keep its secrets; give their values", subject(path))
	}
	items, shownItems, originalItems := itemsOf(edited), itemsOf(shown), itemsOf(original)
	isList := edited[0] == '['
	out := []byte{edited[0]}
	for i, it := range items {
		at, within := slices.IndexFunc(shownItems, func(s item) bool { return s.name == it.name }), join(path, cmp.Or(it.name, `""`))
		if isList {
			// Nothing says which item was which once a list has changed, so only one that stands as it did counts.
			at, within = i, fmt.Sprintf("%s[%d]", path, i)
			if len(items) != len(shownItems) || !bytes.Equal(it.value, shownItems[i].value) {
				at = -1
			}
		}
		var was, stored []byte
		if at >= 0 && shown[0] == edited[0] {
			was, stored = shownItems[at].value, originalItems[at].value
		}
		value, err := unmask(it.value, was, stored, within)
		if err != nil {
			return nil, err
		}
		out = append(append(out, it.lead...), value...)
	}
	return append(out, edited[len(edited)-1]), nil
}

// An item is a member of an object or an element of a list.
type item struct {
	name  string
	lead  []byte // the comma and the name before its value
	value json.RawMessage
}

// itemsOf splits compact JSON. Anything but an object or a list has no items.
func itemsOf(data []byte) (items []item) {
	decoder := newScanner(data)
	open, _ := decoder.Token() // After an error there are no items.
	for (open == json.Delim('{') || open == json.Delim('[')) && decoder.More() {
		var it item
		start := decoder.InputOffset()
		if open == json.Delim('{') {
			key, _ := decoder.Token() // After an error, decoding the value fails too.
			it.name, _ = key.(string)
		}
		if decoder.Decode(&it.value) != nil {
			break
		}
		it.lead = data[start : int(decoder.InputOffset())-len(it.value)]
		items = append(items, it)
	}
	return items
}
