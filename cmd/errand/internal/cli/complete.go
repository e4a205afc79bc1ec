package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
)

// A source lists words for the shell to complete.
type source func(context.Context, *errand.Client) ([]cobra.Completion, error)

// complete offers a source's words, or none if the store does not answer at once.
func (list source) complete(cmd *cobra.Command, _ []string, prefix string) (words []cobra.Completion, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
	defer cancel()
	err := withStore(ctx, cmd, nil, func(ctx context.Context, c *call) (err error) {
		words, err = list(ctx, c.client)
		return err
	})
	if err != nil {
		cobra.CompDebugln(err.Error(), false)
	}
	// Names come from whoever can enqueue, and some shells' completion expands what it is given.
	return slices.DeleteFunc(words, func(word string) bool {
		return !strings.HasPrefix(word, prefix) || strings.ContainsAny(word, "$`") ||
			strings.ContainsFunc(word, func(r rune) bool { return r != '\t' && unsafeRune(r) })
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

var queueNames source = func(ctx context.Context, c *errand.Client) (names []string, _ error) {
	queues, err := c.Queues(ctx)
	for _, q := range queues {
		names = append(names, q.Name)
	}
	return names, err
}

var scheduleNames source = func(ctx context.Context, c *errand.Client) (names []string, _ error) {
	schedules, err := c.Schedules(ctx)
	for _, s := range schedules {
		names = append(names, s.Name)
	}
	return names, err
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
