package payload

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Decode reads JSON into v, and passes over fields that v lacks. Numbers that land
// in an interface become json.Number, which keeps every digit.
func Decode(data []byte, v any) error { return withoutValues(newScanner(data).Decode(v), data) }

// strictDecoders caches a function for each type.
var strictDecoders sync.Map

// DecodeStrictly is Decode, but refuses JSON of which a T would drop a part.
func DecodeStrictly[T any](data []byte, v *T) error {
	decode, known := strictDecoders.Load(reflect.TypeFor[T]())
	if !known {
		decode, _ = strictDecoders.LoadOrStore(reflect.TypeFor[T](), newStrictDecoder[T]())
	}
	return decode.(func([]byte, *T) error)(data, v)
}

func newStrictDecoder[T any]() func([]byte, *T) error {
	if reflect.TypeFor[T]() == reflect.TypeFor[json.RawMessage]() {
		return func(data []byte, v *T) error {
			*any(v).(*json.RawMessage) = slices.Clone(data)
			return nil
		}
	}
	// A type with no place for an unknown field or a loose number can take the quicker call.
	shape := ShapeOf[T]()
	hasArrays := slices.ContainsFunc(shape, func(t Type) bool { return t.Length != nil })
	needsDecoder := slices.ContainsFunc(shape, func(t Type) bool { return t.Is == Object || t.Is == Anything })
	return func(data []byte, v *T) (err error) {
		if needsDecoder {
			decoder := newScanner(data)
			decoder.DisallowUnknownFields()
			err = decoder.Decode(v)
		} else {
			err = json.Unmarshal(data, v)
		}
		// The decoder does not say where an unknown field is, and cuts a long list short in silence.
		if err != nil || hasArrays {
			return cmp.Or(shape.Check(data), withoutValues(err, data))
		}
		return nil
	}
}

func newScanner(data []byte) *json.Decoder {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder
}

// A decodeError has the text of its cause without the values in it.
type decodeError struct {
	text  string
	cause error
}

func (e *decodeError) Error() string { return e.text }
func (e *decodeError) Unwrap() error { return e.cause }

var quoted = regexp.MustCompile(`"(\\.|[^"\\])*"|'(\\.|[^'\\])'`)

// withoutValues keeps what was being decoded out of an error. Errors are stored,
// shown and searched, and any field may be tagged secret later.
func withoutValues(err error, data []byte) error {
	if err == nil {
		return nil
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		sort, _, _ := strings.Cut(mismatch.Value, " ")
		return &decodeError{fmt.Sprintf("%s is a JSON %s that does not fit %s", place(mismatch.Field), sort, mismatch.Type), err}
	}
	// A type that decodes itself, such as time.Time, may quote its input in any way.
	const shortestValue = 4 // shorter ones would match ordinary words
	text := quoted.ReplaceAllString(err.Error(), "…")
	for decoder := newScanner(data); ; {
		token, end := decoder.Token()
		if end != nil {
			return &decodeError{text, err}
		}
		if value := reflect.ValueOf(token); value.Kind() == reflect.String && value.Len() >= shortestValue {
			text = strings.ReplaceAll(text, value.String(), "…")
		}
	}
}
