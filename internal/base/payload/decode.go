package payload

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// Decode reads JSON into v, and passes over fields that v lacks. Numbers that land
// in an interface become json.Number, which keeps every digit.
func Decode(data []byte, v any) error { return withoutValues(newScanner(data).Decode(v), data) }

// strictDecoders caches a function for each type.
var strictDecoders sync.Map

// StrictDecoder returns a function that is Decode, but refuses JSON of which a T would drop a part.
func StrictDecoder[T any]() func([]byte, *T) error {
	decode, known := strictDecoders.Load(reflect.TypeFor[T]())
	if !known {
		decode, _ = strictDecoders.LoadOrStore(reflect.TypeFor[T](), newStrictDecoder[T]())
	}
	return decode.(func([]byte, *T) error)
}

func newStrictDecoder[T any]() func([]byte, *T) error {
	if reflect.TypeFor[T]() == reflect.TypeFor[json.RawMessage]() {
		return func(data []byte, v *T) error {
			*any(v).(*json.RawMessage) = slices.Clone(data)
			return nil
		}
	}
	shape := ShapeOf[T]()
	hasArrays := slices.ContainsFunc(shape, func(t Type) bool { return t.Length != nil })
	// A type that decodes itself may hold on to the decoder's buffer.
	reuse, computes := true, false
	walk(reflect.TypeFor[T](), map[reflect.Type]bool{}, func(t reflect.Type) {
		reuse = reuse && (t == reflect.TypeFor[time.Time]() || !decodesItself(t))
		computes = computes || encodesItself(t) && !decodesItself(t)
	})
	return func(data []byte, v *T) error {
		d := spareDecoders.Get().(*strictDecoder)
		d.input.Reset(data)
		start := d.InputOffset()
		err := d.Decode(v)
		if reuse && err == nil && len(data) <= maxReusedBuffer && d.InputOffset()-start == int64(len(data)) {
			spareDecoders.Put(d)
		}
		if err != nil && computes {
			return decodeComputed(shape, data, v)
		}
		// The decoder does not say where an unknown field is, and cuts a long list short in silence.
		if err != nil || hasArrays {
			return cmp.Or(shape.Check(data), withoutValues(err, data))
		}
		return nil
	}
}

// decodeComputed is for a type whose MarshalJSON may add fields, such as a total. A field
// that the decoded value writes again has not been dropped.
func decodeComputed[T any](shape Shape, data []byte, v *T) error {
	*v = *new(T)
	if err := Decode(data, v); err != nil {
		return cmp.Or(shape.Check(data), err)
	}
	var own any
	if again, err := Encode(*v); err != nil || Decode(again, &own) != nil {
		return shape.Check(data)
	}
	return shape.checkBeside(data, own)
}

type strictDecoder struct {
	*json.Decoder
	input bytes.Reader
}

// spareDecoders saves a third of what a small job's attempt would allocate.
var spareDecoders = sync.Pool{New: func() any {
	d := new(strictDecoder)
	d.Decoder = json.NewDecoder(&d.input)
	d.UseNumber()
	d.DisallowUnknownFields()
	return d
}}

const maxReusedBuffer = 64 << 10

func decodesItself(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[json.Unmarshaler]()) || p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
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
		return &decodeError{fmt.Sprintf("%s is a JSON %s that does not fit %s", subject(mismatch.Field), sort, mismatch.Type), err}
	}
	// A type that decodes itself, such as time.Time, may quote its input in any way.
	const shortestValue = 4 // Shorter values would match ordinary words.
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
