package lifecycle

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The classes of refusal. The root package documents them.
var (
	ErrNotFound = errors.New("not found")
	ErrInvalid  = errors.New("invalid")
	ErrState    = errors.New("not possible in this state")
	// ErrLeaseLost means that an attempt is no longer its job's current one.
	ErrLeaseLost = errors.New("errand: this server lost its lease")
)

// A refusal is a rule's no, as opposed to a store's failure.
type refusal struct {
	class error
	cause error
}

func (r *refusal) Error() string   { return "errand: " + r.cause.Error() }
func (r *refusal) Unwrap() []error { return []error{r.class, r.cause} }

// Refuse returns an error of the given class that reads as the message alone.
func Refuse(class error, format string, args ...any) error {
	return &refusal{class, fmt.Errorf(format, args...)}
}

// IsRefusal reports whether err is a rule's no, which asking again will not change.
func IsRefusal(err error) bool {
	_, ok := errors.AsType[*refusal](err)
	return ok
}

// The limits on what users store.
const (
	MaxName    = 200
	MaxPayload = 1 << 20
	MaxCall    = 1_000_000
	MaxParents = 10_000
	MaxTags    = 100
	MaxHeaders = 64 << 10
)

// CheckKey refuses a key that is empty or too long. what names it for the message.
func CheckKey(what, key string) error {
	switch {
	case key == "":
		return Refuse(ErrInvalid, "%s is empty", what)
	case len(key) > MaxName:
		return Refuse(ErrInvalid, "%s has %d bytes; the limit is %d bytes", what, len(key), MaxName)
	}
	return nil
}

// CheckName is CheckKey for names, which must also be printable text.
func CheckName(what, name string) error {
	if err := CheckKey(what, name); err != nil {
		return err
	}
	if !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return Refuse(ErrInvalid, "%s %q has a control character or is not UTF-8", what, name)
	}
	return nil
}

// CheckPayload refuses arguments or a result that are too large.
func CheckPayload(what string, payload []byte) error {
	if len(payload) > MaxPayload {
		return Refuse(ErrInvalid, "the JSON of %s has %d bytes; the limit is 1 MiB", what, len(payload))
	}
	return nil
}

// Clip makes text valid UTF-8 of about limit bytes at most. It keeps both ends,
// since a wrapped error ends in its cause.
func Clip(text string, limit int) string {
	if len(text) > limit {
		text = fmt.Sprintf("%s [%d bytes left out] %s", text[:limit*3/4], len(text)-limit, text[len(text)-limit/4:])
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// Message returns the text of an error for use within another's.
func Message(err error) string { return strings.TrimPrefix(err.Error(), "errand: ") }
