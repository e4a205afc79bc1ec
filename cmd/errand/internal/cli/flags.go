package cli

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/cmd/errand/internal/console"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/internal/front/notation"
)

// into returns the function for a flag that stores its parsed text in value.
func into[T any](value *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		if *value, err = parse(text); err != nil {
			return errors.New(refusal.Message(err))
		}
		return nil
	}
}

// parseText refuses an empty value, which an unset shell variable gives and which would widen a filter.
func parseText(text string) (string, error) {
	if text == "" {
		return "", errors.New("it is empty")
	}
	return text, nil
}

func parseTime(text string) (time.Time, error) { return notation.Time(text, time.Local) }
func parsePast(text string) (time.Time, error) { return notation.Past(text, time.Local) }

// parseEach parses each text without the spaces around it.
func parseEach[T any](texts []string, parse func(string) (T, error)) ([]T, error) {
	return notation.Each(jsonview.List(texts, strings.TrimSpace), parse)
}

// withJSON gives a command the flag --json.
func withJSON(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Bool("json", false, "print JSON, for programs")
	return cmd
}

// A source lists words for the shell to complete.
type source func(context.Context, *errand.Client) ([]cobra.Completion, error)

// complete offers a source's words, or none if the store does not answer at once.
func (list source) complete(cmd *cobra.Command, _ []string, prefix string) (words []cobra.Completion, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
	defer cancel()
	err := onSettings(func(c *call) error {
		return c.withStore(ctx, func(ctx context.Context, c *call) (err error) {
			words, err = list(ctx, c.client)
			return err
		})
	})(cmd, nil)
	if err != nil {
		cobra.CompDebugln(err.Error(), false)
	}
	// Names come from whoever can enqueue, and some shells expand the words that they complete.
	return slices.DeleteFunc(words, func(word string) bool {
		return !strings.HasPrefix(word, prefix) || strings.ContainsAny(word, "$`") ||
			strings.ContainsFunc(word, func(r rune) bool { return r != '\t' && console.UnsafeRune(r) })
	}), cobra.ShellCompDirectiveNoFileComp
}

// at completes only the argument at position i.
func (list source) at(i int) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) != i {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return list.complete(cmd, args, prefix)
	}
}

func completeFlag(cmd *cobra.Command, name string, list source) {
	must(cmd.RegisterFlagCompletionFunc(name, list.complete))
}

func completeFlagWith(cmd *cobra.Command, name string, words ...string) {
	must(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
}

var kindNames source = func(ctx context.Context, c *errand.Client) ([]string, error) { return c.Kinds(ctx) }

var queueNames source = func(ctx context.Context, c *errand.Client) ([]string, error) {
	queues, err := c.Queues(ctx)
	return jsonview.List(queues, func(q errand.QueueInfo) string { return q.Name }), err
}

var scheduleNames source = func(ctx context.Context, c *errand.Client) ([]string, error) {
	schedules, err := c.Schedules(ctx)
	return jsonview.List(schedules, func(s errand.ScheduleInfo) string { return s.Name }), err
}

// latestJobs lists the jobs in the given states, or in any, that changed last.
func latestJobs(states ...errand.State) source {
	return func(ctx context.Context, c *errand.Client) (ids []string, _ error) {
		page, err := c.Find(ctx, errand.Filter{States: states})
		for _, j := range page.Jobs {
			ids = append(ids, cobra.CompletionWithDesc(j.ID.String(), j.Kind+", "+string(j.State)))
		}
		return ids, err
	}
}

var completeFile = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
