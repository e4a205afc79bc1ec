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
	"github.com/errand/errand/cmd/errand/internal/console"
	"github.com/errand/errand/cmd/errand/internal/exit"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/front/notation"
	"github.com/errand/errand/internal/front/operator"
)

func enqueueCommand() *cobra.Command {
	var w waitFlags
	cmd := w.addTo(&cobra.Command{
		Use:   "enqueue KIND [ARGS_JSON]",
		Short: "Store a job and print its ID",
		Long: `Store a job and print its ID.

The job gets the defaults that a server has published for its kind.
KIND may also be the name of a script, which gets the JSON on standard input.
Give - as ARGS_JSON to read the arguments from standard input.`,
		Example: `  errand enqueue send-welcome '{"UserID": 42}' --delay 2m
  errand enqueue report --wait && echo done`,
		ValidArgsFunction: kindNames.at(0),
	})
	r := newRequestFlags(cmd, "enqueue it even if no server has published its kind")
	optionFlag(r, "delay", "start no sooner than this `DURATION` from now", notation.Duration, errand.Delay)
	optionFlag(r, "at", "start no sooner than this `TIME`", parseTime, errand.At)
	optionFlag(r, "idempotency-key", "store nothing if this `KEY` was used in the last 24 h", parseText, errand.IdempotencyKey)
	optionFlag(r, "unique", "store nothing while a job with this `KEY` is unfinished", parseText, errand.Unique)
	parentFlag := func(name, event string, option func(...errand.ID) errand.Option) {
		usage := "start once the job `ID` has " + event + "; may be repeated"
		optionFlag(r, name, usage, notation.ID, func(id errand.ID) errand.Option { return option(id) })
		completeFlag(cmd, name, latestJobs())
	}
	parentFlag("after", "succeeded", errand.After)
	parentFlag("after-failure", "failed for good", errand.AfterFailure)
	parentFlag("after-end", "ended in any way", errand.AfterEnd)
	cmd.MarkFlagsMutuallyExclusive("delay", "at")

	cmd.RunE = onStore(func(ctx context.Context, c *call) error {
		request, err := r.request(ctx, c, c.args)
		if err != nil {
			return err
		}
		var duplicate bool
		id, err := c.client.Enqueue(ctx, request.With(operator.EnqueuedBy(userName()), errand.ReportDuplicate(&duplicate)))
		if err != nil {
			return err
		}
		if duplicate {
			c.Notef("Nothing new was stored: this job has the same key.")
		}
		return w.announce(ctx, c, id)
	})
	return cmd
}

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
	r.cmd.Flags().Func(name, usage, into(&r.options, func(text string) ([]errand.Option, error) {
		value, err := parse(text)
		return append(r.options, option(value)), err
	}))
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

// request makes a request of the words KIND [ARGS_JSON].
func (r *requestFlags) request(ctx context.Context, c *call, words []string) (errand.Request, error) {
	args, err := c.readArguments(ctx, words[1:])
	if err != nil {
		return errand.Request{}, err
	}
	request, err := c.client.RequestByName(ctx, words[0], args, r.options...)
	if errors.Is(err, errand.ErrNotFound) {
		request, err = scriptRequest(ctx, c.client, words[0], args, r.options)
	}
	switch {
	case !errors.Is(err, errand.ErrNotFound):
		return request, err
	case !r.force:
		return request, unknownKind(ctx, c.client, words[0])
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
		known = "This store knows " + console.Clip(strings.Join(kinds, ", "), 400)
	}
	return exit.Errorf(exit.NotFound, "no server has published the kind %q; start one that handles it, or use --force\n%s", name, known)
}

func (c *call) readArguments(ctx context.Context, words []string) (json.RawMessage, error) {
	if len(words) == 0 {
		return nil, nil
	}
	args := []byte(words[0])
	if words[0] == standardStream {
		// Windows shells put a byte-order mark on what they pipe.
		text := transform.NewReader(c.cmd.InOrStdin(), unicode.BOMOverride(transform.Nop))
		var err error
		args, err = interruptibly(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(text, 2*refusal.MaxPayload)) })
		if err != nil {
			return nil, fmt.Errorf("reading the arguments: %w", err)
		}
	}
	args = bytes.TrimSpace(args)
	if len(args) > refusal.MaxPayload {
		return nil, exit.Usagef("the arguments are over the limit of 1 MiB")
	}
	if err := json.Unmarshal(args, new(json.RawMessage)); err != nil {
		return nil, exit.Usagef("the arguments are not JSON: %w\nMind the shell's quotes, as in '{\"id\": 42}', or give - to read standard input", err)
	}
	return args, nil
}

// interruptibly returns when a read ends or ctx does, since nothing can cancel a read of standard input.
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
