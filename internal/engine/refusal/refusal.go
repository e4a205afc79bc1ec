package refusal

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The classes of refusal. The root package documents them.
var (
	ErrNotFound  = errors.New("not found")
	ErrInvalid   = errors.New("invalid")
	ErrState     = errors.New("not possible in this state")
	ErrLeaseLost = errors.New("errand: this server lost its lease")
)

// A refusalError matches its class, and reads as its cause alone.
type refusalError struct{ class, cause error }

func (r *refusalError) Error() string   { return "errand: " + r.cause.Error() }
func (r *refusalError) Unwrap() []error { return []error{r.class, r.cause} }

// NotFound refuses a call that names something which does not exist.
func NotFound(format string, args ...any) error {
	return &refusalError{ErrNotFound, fmt.Errorf(format, args...)}
}

// Invalid refuses input that is wrong in itself.
func Invalid(format string, args ...any) error {
	return &refusalError{ErrInvalid, fmt.Errorf(format, args...)}
}

// State refuses a call that the stored state rules out.
func State(format string, args ...any) error {
	return &refusalError{ErrState, fmt.Errorf(format, args...)}
}

// LeaseLost refuses a call from an attempt or a server that has been replaced.
func LeaseLost(format string, args ...any) error {
	return &refusalError{ErrLeaseLost, fmt.Errorf(format, args...)}
}

// Is reports whether err is a refusal, as opposed to a store's failure.
func Is(err error) bool {
	_, ok := errors.AsType[*refusalError](err)
	return ok
}

// Message returns the text of an error for use within another's.
func Message(err error) string { return strings.TrimPrefix(err.Error(), "errand: ") }

// The largest name or key, and the largest arguments or result, in bytes.
const (
	MaxName    = 200
	MaxPayload = 1 << 20
)

// CheckKey refuses a key that is empty or too long. The message calls it what.
func CheckKey(what, key string) error {
	switch {
	case key == "":
		return Invalid("%s is empty", what)
	case len(key) > MaxName:
		return Invalid("%s has %d bytes; the limit is %d bytes", what, len(key), MaxName)
	}
	return nil
}

// CheckName is CheckKey for names, which must also be printable text.
func CheckName(what, name string) error {
	if err := CheckKey(what, name); err != nil {
		return err
	}
	if !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return Invalid("%s %q has a control character or is not UTF-8", what, name)
	}
	return nil
}

// CheckPayload refuses arguments or a result that are too large.
func CheckPayload(what string, payload []byte) error {
	if len(payload) > MaxPayload {
		return Invalid("the JSON of %s has %d bytes; the limit is 1 MiB", what, len(payload))
	}
	return nil
}
