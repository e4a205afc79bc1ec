package config

import (
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"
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

// A capital begins a word if two small letters follow it, or if one comes before it.
var (
	beforeWord = regexp.MustCompile(`(\P{Ll})(\p{Lu}\p{Ll}{2})`)
	afterWord  = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)
)

// label spells the key for people: MaxSizeMB as max-size-mb, URLs as urls.
func (f field) label() string {
	return strings.ToLower(afterWord.ReplaceAllString(beforeWord.ReplaceAllString(f.key, "$1-$2"), "$1-$2"))
}

var (
	durationType = reflect.TypeFor[time.Duration]()
	rawJSONType  = reflect.TypeFor[json.RawMessage]()
	textType     = reflect.TypeFor[encoding.TextUnmarshaler]()
)

// isScalar reports whether a value of type t is read from one piece of text.
func isScalar(t reflect.Type) bool {
	zero := reflect.Zero(t)
	return t == rawJSONType || reflect.PointerTo(t).Implements(textType) ||
		t.Kind() == reflect.String || t.Kind() == reflect.Bool || zero.CanInt() || zero.CanUint() || zero.CanFloat()
}

func parseScalar(text string, t reflect.Type) (reflect.Value, error) {
	pointer := reflect.New(t)
	value := pointer.Elem()
	switch target := pointer.Interface().(type) {
	case *json.RawMessage:
		return value, json.Unmarshal([]byte(text), target)
	case encoding.TextUnmarshaler:
		return value, target.UnmarshalText([]byte(text))
	}
	if t.Kind() == reflect.String {
		value.SetString(text)
		return value, nil
	}

	text = strings.TrimSpace(text)
	switch {
	case t == durationType:
		d, err := parseDuration(text)
		value.SetInt(int64(d))
		return value, err
	case value.CanInt():
		n, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), 10, t.Bits())
		value.SetInt(n)
		return value, numberError(err, "a whole number")
	case value.CanUint():
		n, err := strconv.ParseUint(strings.TrimSuffix(text, ".0"), 10, t.Bits())
		value.SetUint(n)
		return value, numberError(err, "a whole number, 0 or more")
	case value.CanFloat():
		n, err := strconv.ParseFloat(text, t.Bits())
		if math.IsNaN(n) || math.IsInf(n, 0) {
			err = strconv.ErrRange
		}
		value.SetFloat(n)
		return value, numberError(err, "a number such as 1.5")
	}
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		value.SetBool(true)
	case "false", "no", "off", "0":
	default:
		return value, errors.New("want true or false")
	}
	return value, nil
}

func numberError(err error, want string) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, strconv.ErrRange):
		return errors.New("the number is out of range")
	}
	return errors.New("want " + want)
}

var (
	timeSpan = regexp.MustCompile(`^(?:(\d+)\.)?([01]?\d|2[0-3]):([0-5]\d):([0-5]\d(?:\.\d+)?)$`)
	withDays = regexp.MustCompile(`^(\d+)d(\d.*)?$`)
)

// parseDuration reads Go's form, with whole days allowed in front, and .NET's
// [d.]hh:mm:ss. It refuses a bare 30, which .NET would take for 30 days.
func parseDuration(text string) (time.Duration, error) {
	days, rest := "", text
	if m := timeSpan.FindStringSubmatch(text); m != nil {
		days, rest = m[1], fmt.Sprintf("%sh%sm%ss", m[2], m[3], m[4])
	} else if m := withDays.FindStringSubmatch(text); m != nil {
		days, rest = m[1], "0s"+m[2]
	}
	if days != "" {
		// Spelling the days as hours leaves the check for overflow to ParseDuration.
		n, _ := strconv.ParseUint(days, 10, 32) // A number out of range gives the largest uint32.
		rest = fmt.Sprintf("%dh%s", 24*n, rest)
	}
	d, err := time.ParseDuration(rest)
	if err != nil {
		return 0, errors.New("want a duration such as 30s, 1h30m, 7d or 00:00:30")
	}
	return d, nil
}
