package rawbody

import (
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/errand/errand/internal/base/payload"
)

// Header names the job's header that holds the [Form] of its arguments.
const Header = "errand-body"

// A Form is a way to write bytes as JSON.
type Form string

// The forms.
const (
	JSON  Form = "json"  // as they are
	Text  Form = "text"  // a string
	Bytes Form = "bytes" // a string of base64
)

// FormOf returns the most readable form that can hold body.
func FormOf(body []byte) Form {
	switch {
	case !utf8.Valid(body):
		return Bytes
	case json.Valid(body):
		return JSON
	}
	return Text
}

// Pack returns body as arguments, or an error that says what it is not.
func (f Form) Pack(body []byte) (json.RawMessage, error) {
	switch {
	case f == Bytes:
		return payload.Encode(append([]byte{}, body...)) // A nil slice would be encoded as null.
	case !utf8.Valid(body):
		return nil, errors.New("not UTF-8 text")
	case f == Text:
		return payload.Encode(string(body))
	}
	if err := json.Unmarshal(body, new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("not JSON: %w", err)
	}
	return body, nil
}

// Unpack undoes [Form.Pack].
func (f Form) Unpack(args json.RawMessage) (body []byte, err error) {
	switch f {
	case JSON:
		return args, nil
	case Bytes:
		err = json.Unmarshal(args, &body)
	case Text:
		var text string
		err = json.Unmarshal(args, &text)
		body = []byte(text)
	default:
		err = errors.New("there is no such form")
	}
	if err != nil {
		return nil, fmt.Errorf("the arguments are not in the form %.20q that the header %s names: %w", f, Header, err)
	}
	return body, nil
}

// ContentType returns the media type of a body in this form.
func (f Form) ContentType() string {
	switch f {
	case Text:
		return "text/plain; charset=utf-8"
	case Bytes:
		return "application/octet-stream"
	}
	return "application/json"
}
