package cli

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/lifecycle"
)

const (
	exitFailure     = 1
	exitUsage       = 2
	exitNotFound    = 3
	exitState       = 4
	exitJob         = 5
	exitProblems    = 6
	exitTimeout     = 124 // as timeout(1)
	exitInterrupted = 130 // as a shell
)

const exitCodesHelp = `Exit codes:
  1    the store or the system failed
  2    a wrong command, flag, argument or setting
  3    no such job, kind, schedule or script
  4    not possible in the present state
  5    the job waited for did not succeed
  6    doctor found a problem, or crontab left a line out
  124  --wait-timeout passed
  130  interrupted`

// An exitError chooses the exit code.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string { return e.err.Error() }
func (e *exitError) Unwrap() error { return e.err }

func exitf(code int, format string, args ...any) error {
	return &exitError{code, fmt.Errorf(format, args...)}
}

func usagef(format string, args ...any) error { return exitf(exitUsage, format, args...) }

func exitCode(err error) int {
	if exit, ok := errors.AsType[*exitError](err); ok {
		return exit.code
	}
	switch {
	case errors.As(err, new(*errand.JobError)):
		return exitJob
	case errors.Is(err, errand.ErrInvalid):
		return exitUsage
	case errors.Is(err, errand.ErrNotFound):
		return exitNotFound
	case errors.Is(err, errand.ErrState):
		return exitState
	}
	return exitFailure
}

// urlPassword finds the password of a URL that was typed in the wrong place and
// is quoted back, perhaps cut short before its @.
var urlPassword = regexp.MustCompile(`(://[^\s:/@"]*:)(?:\S*(@)|[^\s"/]*[^\s"/\d:,;)][^\s"/]*("))`)

// passwordParameter finds a password among a URL's parameters, where Sentinel's URLs have one.
var passwordParameter = regexp.MustCompile(`([?&]password=)[^\s"&]+`)

func report(w io.Writer, err error) {
	text := strings.ReplaceAll(lifecycle.Message(err), "\nerrand: ", "\n") // of joined errors
	text = urlPassword.ReplaceAllString(text, "${1}xxxxx$2$3")
	text = passwordParameter.ReplaceAllString(text, "${1}xxxxx")
	fmt.Fprintln(w, "errand:", paragraph(text, "  "))
}
