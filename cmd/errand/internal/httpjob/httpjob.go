package httpjob

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/net/http/httpguts"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/rawbody"
)

const (
	defaultTimeout = 30 * time.Second
	// maxRetryAfter keeps a wrong header from parking a job for years.
	maxRetryAfter = 24 * time.Hour
	// A response is read this far, and for this long, so that its connection can be used again.
	maxDrain     = 64 << 10
	maxDrainTime = 250 * time.Millisecond
)

// Settings describe a request, as a config file has them.
type Settings struct {
	URL     string
	Method  string // by default POST for a job with arguments, and GET for one without
	Headers map[string]string
	Timeout time.Duration
	Expect  []int // the statuses that mean success; by default 200 to 299
}

// Result is stored with each attempt that got an answer.
type Result struct {
	Status       int   `json:"status"`
	Milliseconds int64 `json:"milliseconds"`
}

// An Endpoint is [Settings] that have been checked. It is safe for concurrent use.
type Endpoint struct {
	url       *url.URL
	method    string
	header    http.Header
	timeout   time.Duration
	expect    []int
	transport *http.Transport
}

// New checks s.
func New(s Settings) (*Endpoint, error) {
	e := &Endpoint{
		method: strings.ToUpper(s.Method), timeout: cmp.Or(s.Timeout, defaultTimeout), expect: s.Expect,
		transport: http.DefaultTransport.(*http.Transport).Clone(),
	}
	e.transport.MaxIdleConnsPerHost = e.transport.MaxIdleConns
	var badURL, badHeader error
	e.url, badURL = parseURL(s.URL)
	e.header, badHeader = parseHeaders(s.Headers)
	switch err := cmp.Or(badURL, badHeader); {
	case err != nil:
		return nil, err
	case strings.ContainsFunc(e.method, func(r rune) bool { return (r < 'A' || r > 'Z') && r != '-' }):
		return nil, errors.New("the method must be one word, such as GET or POST")
	case e.timeout < 0:
		return nil, errors.New("the timeout is negative")
	case slices.ContainsFunc(e.expect, func(status int) bool { return status < 200 || status > 599 }):
		return nil, fmt.Errorf("expect is %v; a status is from 200 to 599", e.expect)
	}
	return e, nil
}

var (
	errVariable = errors.New("has ${…}, which is not expanded; override the whole value with an ERRAND_ variable")
	errScheme   = errors.New("the url must begin with http:// or https:// and a host")
)

func parseURL(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	u, err := url.Parse(text)
	switch {
	case text == "":
		return nil, errors.New("the url is missing")
	case strings.Contains(text, "${"):
		return nil, fmt.Errorf("the url %w", errVariable)
	case !strings.Contains(text, "://"):
		return nil, errScheme
	// A bare / or # in a password would make a host of the user's name.
	case err != nil || strings.ContainsFunc(text, unicode.IsSpace) || strings.HasSuffix(u.Host, ":") || strings.Contains(u.Fragment, "@"):
		return nil, errors.New("the url is malformed; percent-encode spaces, and special characters in a password")
	case u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errScheme
	}
	return u, nil
}

func parseHeaders(headers map[string]string) (http.Header, error) {
	parsed := http.Header{}
	for name, value := range headers {
		value = strings.TrimSpace(value) // A secret that was read from a file ends in a line break.
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			return nil, errors.New("a header's name is empty, or has a space or another character that HTTP forbids")
		case value == "":
			return nil, fmt.Errorf("the header %s is empty; give it a value here or in an ERRAND_ variable", name)
		case strings.Contains(value, "${"):
			return nil, fmt.Errorf("the header %s %w", name, errVariable)
		case strings.ContainsFunc(value, func(r rune) bool { return !unicode.IsPrint(r) }):
			return nil, fmt.Errorf("the header %s has a line break, a no-break space or another invisible character", name)
		case parsed.Values(name) != nil:
			return nil, fmt.Errorf("the header %s is given twice", http.CanonicalHeaderKey(name))
		}
		parsed.Set(name, value)
	}
	return parsed, nil
}

// Call is a job's handler. It sends the arguments as the body, unless they are null,
// and a message from a trigger as it came.
func (e *Endpoint) Call(ctx context.Context, args json.RawMessage) error {
	ctx, cancel := context.WithTimeoutCause(ctx, e.timeout, fmt.Errorf("no answer in %s", e.timeout))
	defer cancel()
	request, err := e.request(ctx, args)
	if err != nil {
		return errand.Permanent(err)
	}
	what := fmt.Sprintf("%s %s://%s", request.Method, e.url.Scheme, e.url.Host)

	// A transport, unlike a client, follows no redirect to an address that is not in the file.
	began := time.Now()
	response, err := e.transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("%s: %s", what, quoted.ReplaceAllString(cmp.Or(context.Cause(ctx), err).Error(), `"…"`))
	}
	hangUp := sync.OnceFunc(func() { _ = response.Body.Close() })
	defer hangUp()
	result := Result{response.StatusCode, time.Since(began).Milliseconds()}
	defer time.AfterFunc(maxDrainTime, hangUp).Stop()
	_, _ = io.CopyN(io.Discard, response.Body, maxDrain) // The status alone decides the outcome.

	errand.Logger(ctx).Info(what, "status", result.Status, "milliseconds", result.Milliseconds)
	if err := errand.SetResult(ctx, result); err != nil {
		return err
	}
	return e.judge(what, response)
}

// quoted matches what net/http's errors repeat of a malformed response.
var quoted = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

func (e *Endpoint) request(ctx context.Context, args json.RawMessage) (*http.Request, error) {
	attempt := errand.Current(ctx)
	form := rawbody.Form(attempt.Headers[rawbody.Header])
	body, err := cmp.Or(form, rawbody.JSON).Unpack(args)
	if err != nil {
		return nil, err
	}
	usual := http.MethodPost
	if form == "" && string(bytes.TrimSpace(body)) == "null" {
		body, usual = nil, http.MethodGet
	}
	request, err := http.NewRequestWithContext(ctx, cmp.Or(e.method, usual), e.url.String(), bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("the method or the url is malformed")
	}
	request.Header.Set("User-Agent", "errand")
	request.Header.Set("Idempotency-Key", attempt.ID.String())
	request.Header.Set("Errand-Attempt", strconv.Itoa(attempt.Attempt))
	if len(body) > 0 {
		request.Header.Set("Content-Type", form.ContentType())
	}
	if user := e.url.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	for name := range e.header {
		request.Header.Set(name, e.header.Get(name))
	}
	request.Host = cmp.Or(e.header.Get("Host"), request.Host)
	return request, nil
}

// judge returns the handler's error for a response, which says whether and when to try again.
func (e *Endpoint) judge(what string, response *http.Response) error {
	status := response.StatusCode
	if slices.Contains(e.expect, status) || len(e.expect) == 0 && status/100 == 2 {
		return nil
	}
	err := errors.New(strings.TrimSpace(fmt.Sprintf("%s: %d %s", what, status, http.StatusText(status))))
	if status/100 == 3 {
		return errand.Permanent(fmt.Errorf("%w; redirects are not followed, so put the final address in the config file", err))
	}
	if wait := retryAfter(response.Header, time.Now()); wait > 0 {
		return errand.RetryAfter(fmt.Errorf("%w; asked to wait %s", err, wait), wait)
	}
	transient := []int{http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests}
	if status/100 == 4 && !slices.Contains(transient, status) {
		return errand.Permanent(err)
	}
	return err
}

// retryAfter returns the wait that a response asks for, or 0. A date counts from
// the response's own, since the two machines' clocks may differ.
func retryAfter(header http.Header, now time.Time) time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	if sent, err := http.ParseTime(header.Get("Date")); err == nil {
		now = sent
	}
	return min(max(until.Sub(now), 0), maxRetryAfter)
}
