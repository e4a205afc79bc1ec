package exit

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/cmd/errand/internal/console"
	"github.com/errand/errand/internal/engine/refusal"
)

// The exit codes, which CodesHelp explains.
const (
	Failure     = 1
	Usage       = 2
	NotFound    = 3
	State       = 4
	Job         = 5
	Problems    = 6
	Timeout     = 124 // The program timeout uses this code too.
	Interrupted = 130 // Shells use this code too.
)

// CodesHelp is the list of exit codes in --help.
const CodesHelp = `Exit codes:
  1    the store or the system failed
  2    a wrong command, flag, argument or setting
  3    no such job, kind, schedule or script
  4    not possible in the present state
  5    the job waited for did not succeed
  6    doctor found a problem, or crontab left a line out
  124  --wait-timeout passed
  130  interrupted`

// An codeError chooses the exit code.
type codeError struct {
	code int
	err  error
}

func (e *codeError) Error() string { return e.err.Error() }
func (e *codeError) Unwrap() error { return e.err }

// Errorf returns an error that ends the program with the given code.
func Errorf(code int, format string, args ...any) error {
	return &codeError{code, fmt.Errorf(format, args...)}
}

// Usagef returns an error for a mistake in the command line or the settings.
func Usagef(format string, args ...any) error { return Errorf(Usage, format, args...) }

// Code returns the exit code for an error.
func Code(err error) int {
	if exit, ok := errors.AsType[*codeError](err); ok {
		return exit.code
	}
	switch {
	case errors.As(err, new(*errand.JobError)):
		return Job
	case errors.Is(err, errand.ErrInvalid):
		return Usage
	case errors.Is(err, errand.ErrNotFound):
		return NotFound
	case errors.Is(err, errand.ErrState):
		return State
	}
	return Failure
}

// urlPassword finds the password of a URL that was typed as the wrong argument and
// is quoted back, perhaps cut short before its @.
var urlPassword = regexp.MustCompile(`(://[^\s:/@"]*:)(?:\S*(@)|[^\s"/]*[^\s"/\d:,;)][^\s"/]*("))`)

// passwordParameter finds a password among a URL's parameters, where Sentinel's URLs have one.
var passwordParameter = regexp.MustCompile(`([?&]password=)[^\s"&]+`)

// Report prints an error, with the passwords of any URLs in it hidden.
func Report(w io.Writer, err error) {
	text := strings.ReplaceAll(refusal.Message(err), "\nerrand: ", "\n") // Each of several joined errors has the prefix.
	text = urlPassword.ReplaceAllString(text, "${1}xxxxx$2$3")
	text = passwordParameter.ReplaceAllString(text, "${1}xxxxx")
	fmt.Fprintln(w, "errand:", console.Paragraph(text, "  "))
}
