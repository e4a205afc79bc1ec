package payload

import (
	"bytes"
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// Secrets returns the JSON names of the fields within T that are tagged errand:"secret".
func Secrets[T any]() []string {
	var names []string
	walk(reflect.TypeFor[T](), map[reflect.Type]bool{}, func(t reflect.Type) {
		if t.Kind() != reflect.Struct {
			return
		}
		for f := range t.Fields() {
			if f.Tag.Get("errand") != "secret" {
				continue
			}
			hidden := []reflect.StructField{f}
			if inner := inlined(f); inner != nil {
				hidden = reflect.VisibleFields(inner)
			}
			for _, f := range hidden {
				names = append(names, cmp.Or(jsonName(f), f.Name))
			}
		}
	})
	slices.Sort(names)
	return slices.Compact(names)
}

const mask = `"********"`

// Mask hides the values of the named members, at any depth and in any case, as
// the decoder would match them. All other bytes stay as they are. Text that is
// not JSON is hidden whole.
func Mask(data []byte, names []string) []byte {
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

func newScanner(data []byte) *json.Decoder {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder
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
