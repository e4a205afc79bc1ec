package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/front/notation"
	"github.com/errand/errand/internal/front/operator"
)

// requestFlags turn a kind's name, its arguments and flags into a request. Only
// a flag that is given overrides the kind's published default.
type requestFlags struct {
	cmd     *cobra.Command
	options []errand.Option
	force   bool
	// unpublished says that force let an unknown kind through.
	unpublished bool
}

// optionFlag adds a flag that stands for an option.
func optionFlag[T any](r *requestFlags, name, usage string, parse func(string) (T, error), option func(T) errand.Option) {
	r.cmd.Flags().Var(flagOf(&r.options, func(text string) ([]errand.Option, error) {
		value, err := parse(text)
		return append(r.options, option(value)), err
	}), name, usage)
}

func newRequestFlags(cmd *cobra.Command, forceUsage string) *requestFlags {
	r := &requestFlags{cmd: cmd}
	optionFlag(r, "queue", "put it on the queue `NAME`", parseText, errand.Queue)
	optionFlag(r, "priority", "its priority `N` in the queue; higher first", parseNumber, errand.Priority)
	optionFlag(r, "retries", "try it again up to `N` times", parseNumber, errand.Retries)
	optionFlag(r, "timeout", "cancel an attempt after this `DURATION`", notation.Duration, errand.Timeout)
	optionFlag(r, "tag", "label it with a `TAG`; may be repeated", parseText, func(tag string) errand.Option { return errand.Tags(tag) })
	cmd.Flags().BoolVar(&r.force, "force", false, forceUsage)
	completeFlag(cmd, "queue", queueNames)
	return r
}

func parseNumber(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil {
		return 0, errors.New("want a whole number")
	}
	return n, nil
}

// request takes the words KIND [ARGS_JSON].
func (r *requestFlags) request(ctx context.Context, client *errand.Client, words []string) (errand.Request, error) {
	args, err := readArguments(ctx, r.cmd, words[1:])
	if err != nil {
		return errand.Request{}, err
	}
	request, err := client.RequestByName(ctx, words[0], args, r.options...)
	if errors.Is(err, errand.ErrNotFound) {
		request, err = scriptRequest(ctx, client, words[0], args, r.options)
	}
	switch {
	case !errors.Is(err, errand.ErrNotFound):
		return request, err
	case !r.force:
		return request, unknownKind(ctx, client, words[0])
	}
	r.unpublished = true
	return operator.ForcedRequest(words[0], args, r.options...)
}

func unknownKind(ctx context.Context, client *errand.Client, name string) error {
	kinds, err := client.Kinds(ctx)
	if err != nil {
		return err
	}
	known := "This store knows no kinds yet"
	if len(kinds) > 0 {
		known = "This store knows " + clip(strings.Join(kinds, ", "), 400)
	}
	return exitf(exitNotFound, "no server has published the kind %q; start one that handles it, or use --force\n%s", name, known)
}

func readArguments(ctx context.Context, cmd *cobra.Command, words []string) (json.RawMessage, error) {
	if len(words) == 0 {
		return nil, nil
	}
	args := []byte(words[0])
	if words[0] == "-" {
		// Windows shells put a byte-order mark on what they pipe.
		text := transform.NewReader(cmd.InOrStdin(), unicode.BOMOverride(transform.Nop))
		var err error
		args, err = interruptibly(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(text, 2*lifecycle.MaxPayload)) })
		if err != nil {
			return nil, fmt.Errorf("reading the arguments: %w", err)
		}
	}
	args = bytes.TrimSpace(args)
	if len(args) > lifecycle.MaxPayload {
		return nil, usagef("the arguments are over the limit of 1 MiB")
	}
	if err := json.Unmarshal(args, new(json.RawMessage)); err != nil {
		return nil, usagef("the arguments are not JSON: %w\nMind the shell's quotes, as in '{\"id\": 42}', or give - to read standard input", err)
	}
	return args, nil
}

// interruptibly gives up on a read of standard input, which nothing can cancel, when ctx ends.
func interruptibly[T any](ctx context.Context, read func() (T, error)) (none T, _ error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
