package script

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/rawbody"
)

// runArgs is the JSON of a run that [Client.Run] starts.
type runArgs struct {
	Arguments string `json:"arguments,omitzero"`
}

// feed gives a launch the arguments of the job that ctx belongs to. A message
// from a trigger is standard input alone, whatever it looks like.
func (l *launch) feed(ctx context.Context, args json.RawMessage) (err error) {
	if form := errand.Current(ctx).Headers[rawbody.Header]; form != "" {
		l.input, err = rawbody.Form(form).Unpack(args)
		return errand.Permanent(err)
	}
	l.arguments, l.input = argumentsOf(args), fmt.Appendln(nil, string(args))
	return nil
}

// argumentsOf returns the command-line text of a job: its JSON if that is a
// string, or else its member "arguments".
func argumentsOf(args json.RawMessage) string {
	var run runArgs
	if json.Unmarshal(args, &run.Arguments) != nil {
		_ = json.Unmarshal(args, &run) // any other JSON is for standard input alone
	}
	return run.Arguments
}

// splitArguments splits text as a Windows program does: white space separates,
// double quotes group, and backslashes are special only before a quote.
func splitArguments(text string) (args []string) {
	var arg strings.Builder
	begun, quoted := false, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case !quoted && strings.IndexByte(" \t\r\n", c) >= 0:
			if begun {
				args = append(args, arg.String())
			}
			arg.Reset()
			begun = false
			continue
		case c == '\\':
			after := strings.TrimLeft(text[i:], `\`)
			run := len(text) - i - len(after)
			i += run - 1
			if !strings.HasPrefix(after, `"`) {
				arg.WriteString(strings.Repeat(`\`, run))
			} else if arg.WriteString(strings.Repeat(`\`, run/2)); run%2 == 1 {
				arg.WriteByte('"')
				i++
			}
		case quoted && strings.HasPrefix(text[i:], `""`):
			arg.WriteByte('"')
			i++
		case c == '"':
			quoted = !quoted
		default:
			arg.WriteByte(c)
		}
		begun = true
	}
	if begun {
		args = append(args, arg.String())
	}
	return args
}
