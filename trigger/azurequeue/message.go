package azurequeue

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/rawbody"
)

// Encoding is how a message's text stands for its content.
type Encoding string

// The encodings.
const (
	Base64 Encoding = "base64" // what the WebJobs SDK and Azure Functions write
	Plain  Encoding = "plain"  // what the current Azure clients write unless told otherwise
)

var (
	errEncoding  = errors.New("the encoding must be base64 or plain")
	errNotBase64 = errors.New("not base64")
)

// UnmarshalText reads a name in any case, and the SDK's None as [Plain].
func (e *Encoding) UnmarshalText(text []byte) error {
	switch name := Encoding(bytes.ToLower(text)); name {
	case Base64, Plain:
		*e = name
	case "none":
		*e = Plain
	default:
		return errEncoding
	}
	return nil
}

// Message describes the message that a job was made from.
type Message struct {
	ID string
	// Queue is the queue's address, as [Config.Address] returns it.
	Queue    string
	Inserted time.Time
}

// Current returns the message of the job that ctx belongs to, and whether there is one.
func Current(ctx context.Context) (Message, bool) {
	headers := errand.Current(ctx).Headers
	inserted, _ := time.Parse(time.RFC3339, headers[headerInserted]) // It is zero if there is no message.
	return Message{headers[headerID], headers[headerQueue], inserted}, headers[headerID] != ""
}

// A job holds its message once, as its arguments, where secret fields are masked.
// The headers from headerEncoding on have what it takes to get the text back.
const (
	headerID       = "azure-message-id"
	headerQueue    = "azure-queue"
	headerInserted = "azure-inserted"
	headerEncoding = "azure-encoding"
	headerChecksum = "azure-checksum"
	headerBOM      = "azure-bom"
	// headerLayout keeps the white space of base64 text, with each run of other characters replaced by its length.
	headerLayout = "azure-layout"

	maxLayout = 32 << 10
	bom       = "\uFEFF"
)

var (
	base64Run = regexp.MustCompile(`[^ \t\r\n]+`)
	runLength = regexp.MustCompile(`\d+`)
)

// A packed is a message's text as a job's arguments and headers.
type packed struct {
	args    json.RawMessage
	headers map[string]string
}

// pack decodes text into the given form or, with none, into the one that suits it.
// Its errors continue "the message is".
func pack(text string, encoding Encoding, form rawbody.Form) (p packed, err error) {
	p.headers = map[string]string{headerEncoding: string(encoding), headerChecksum: checksum(text)}
	body := []byte(text)
	if encoding == Base64 {
		if strings.ContainsAny(text, " \t\r\n") {
			p.headers[headerLayout] = base64Run.ReplaceAllStringFunc(text, func(run string) string { return strconv.Itoa(len(run)) })
			text = strings.Join(base64Run.FindAllString(text, -1), "")
		}
		if body, err = base64.StdEncoding.Strict().DecodeString(text); err != nil || len(p.headers[headerLayout]) > maxLayout {
			return p, errNotBase64
		}
	}
	if form == "" {
		form = rawbody.FormOf(body)
	} else if form == rawbody.JSON && bytes.HasPrefix(body, []byte(bom)) {
		p.headers[headerBOM], body = "true", body[len(bom):]
	}
	p.headers[rawbody.Header] = string(form)
	p.args, err = form.Pack(body)
	return p, err
}

// text undoes pack.
func (p packed) text() (string, error) {
	body, err := rawbody.Form(p.headers[rawbody.Header]).Unpack(p.args)
	text := string(body)
	if p.headers[headerBOM] != "" {
		text = bom + text
	}
	if Encoding(p.headers[headerEncoding]) == Base64 {
		text = base64.StdEncoding.EncodeToString([]byte(text))
	}
	if layout, rest := p.headers[headerLayout], strings.NewReader(text); layout != "" {
		text = runLength.ReplaceAllStringFunc(layout, func(digits string) string {
			length, _ := strconv.Atoi(digits) // The checksum catches a wrong length.
			run := make([]byte, min(length, rest.Len()))
			_, _ = rest.Read(run)
			return string(run)
		})
	}
	if err != nil || checksum(text) != p.headers[headerChecksum] {
		return "", errors.New("the job's arguments are no longer its message; does enqueue middleware change them?")
	}
	return text, nil
}

func checksum(text string) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(text))) }

// options returns what ties a job to its message.
func (p packed) options(m Message) []errand.Option {
	options := []errand.Option{
		errand.IdempotencyKey(m.Queue + "/" + m.ID),
		errand.Header(headerID, m.ID), errand.Header(headerQueue, m.Queue), errand.Header(headerInserted, m.Inserted.Format(time.RFC3339)),
	}
	for name, value := range p.headers {
		options = append(options, errand.Header(name, value))
	}
	return options
}
