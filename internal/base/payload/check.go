package payload

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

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

// checkBeside is Check, but allows an unknown field that is also in own, which is what the type writes itself.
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
		return fmt.Errorf("%s is %s, not %s", subject(path), got.phrase(), t.Is.phrase())
	}
	if want := t.misfit(value); want != "" {
		return fmt.Errorf("%s is not %s", subject(path), want)
	}
	items, _ := value.([]any)
	if t.Length != nil && len(items) > *t.Length {
		return fmt.Errorf("%s has %d items, and there is room for %d", subject(path), len(items), *t.Length)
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
			return fmt.Errorf("%s has an unknown field within it", subject(path))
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

// subject names the value at path, to begin an error.
func subject(path string) string {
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
