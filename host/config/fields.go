package config

import (
	"cmp"
	"reflect"
	"strings"
	"unicode"
)

const nameTag = "config"

// A field is a struct field that settings can reach.
type field struct {
	reflect.StructField
	key string
}

// fields lists the settings of a struct, with those of embedded structs among them.
func fields(t reflect.Type) (all []field) {
	for f := range t.Fields() {
		switch tag := f.Tag.Get(nameTag); {
		case tag == "-":
		case f.Anonymous && f.Type.Kind() == reflect.Struct:
			for _, inner := range fields(f.Type) {
				inner.Index = append([]int{f.Index[0]}, inner.Index...)
				all = append(all, inner)
			}
		case f.IsExported():
			all = append(all, field{f, cmp.Or(tag, f.Name)})
		}
	}
	return all
}

func findField(t reflect.Type, key string) (field, bool) {
	for _, f := range fields(t) {
		if fold(f.key) == fold(key) {
			return f, true
		}
	}
	return field{}, false
}

// typeAt returns the type of the setting at path, or nil if there is none.
func typeAt(t reflect.Type, path []string) reflect.Type {
	for _, key := range path {
		t = indirect(t)
		switch {
		case isScalar(t):
			return nil
		case t.Kind() == reflect.Map || t.Kind() == reflect.Slice:
			t = t.Elem()
		case t.Kind() == reflect.Struct:
			f, ok := findField(t, key)
			if !ok {
				return nil
			}
			t = f.Type
		default:
			return nil
		}
	}
	return indirect(t)
}

func indirect(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

var withoutSeparators = strings.NewReplacer("_", "", "-", "")

// fold gives all the spellings of a key one form.
func fold(key string) string { return strings.ToLower(withoutSeparators.Replace(key)) }

// label spells the key for people: MaxSizeMB as max-size-mb, URLs as urls.
func (f field) label() string {
	name := []rune(f.key)
	var label []rune
	for i, r := range name {
		if i > 0 && unicode.IsUpper(r) {
			afterWord := unicode.IsLower(name[i-1])
			beforeWord := i+2 < len(name) && unicode.IsLower(name[i+1]) && unicode.IsLower(name[i+2])
			if afterWord || beforeWord {
				label = append(label, '-')
			}
		}
		label = append(label, unicode.ToLower(r))
	}
	return string(label)
}
