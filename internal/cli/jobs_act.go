package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/lifecycle"
	"github.com/errand/errand/internal/notation"
	"github.com/errand/errand/internal/operator"
)

// A jobAction is a command that changes the jobs named, or all that match a filter.
type jobAction struct {
	name, past, short string
	operator.Action
	// one returns the ID of the job that stands for the one named from now on.
	one func(*errand.Client, context.Context, errand.ID) (errand.ID, error)
}

var jobActions = []jobAction{
	{"cancel", "cancelled", "Cancel unfinished jobs", operator.Cancel, inPlace((*errand.Client).Cancel)},
	{"requeue", "requeued", "Run failed or cancelled jobs again, or copies of succeeded ones", operator.Requeue, (*errand.Client).Requeue},
	{"run-now", "released", "End the wait of scheduled or retrying jobs", operator.RunNow, inPlace((*errand.Client).RunNow)},
	{"delete", "deleted", "Cancel and erase jobs, with their logs and results", operator.Delete, inPlace((*errand.Client).Delete)},
}

func inPlace(act func(*errand.Client, context.Context, errand.ID) error) func(*errand.Client, context.Context, errand.ID) (errand.ID, error) {
	return func(c *errand.Client, ctx context.Context, id errand.ID) (errand.ID, error) {
		return id, act(c, ctx, id)
	}
}

// actionJSON is what an action prints with --json.
type actionJSON struct {
	Matched int `json:"matched"`
	Changed int `json:"changed"`
	// Copies maps each succeeded job that was named to the copy that will run.
	Copies map[errand.ID]errand.ID `json:"copies,omitempty"`
}

func (a jobAction) command() *cobra.Command {
	cmd := withJSON(&cobra.Command{
		Use:   a.name + " [ID...]",
		Short: a.short,
		Long: a.short + `.

Name the jobs, or select them with filters. A filter's jobs are counted first,
and changed once you agree or with --yes.`,
		Example:           fmt.Sprintf("  errand jobs %s --kind send-welcome --state %s --yes", a.name, a.Usual[0]),
		ValidArgsFunction: latestJobs(a.Usual...).complete,
	})
	filter := newFilterFlags(cmd, 0)
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask first")
	dryRun := cmd.Flags().Bool("dry-run", false, "count the jobs that match, and change none")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) == 0 && filter.empty():
			return errors.New("give the IDs of jobs, or a filter such as --state or --kind")
		case len(args) > 0 && (!filter.empty() || filter.limit > 0 || *dryRun):
			return errors.New("IDs do not go with filters, --limit or --dry-run")
		}
		return nil
	}
	cmd.RunE = onStore(func(ctx context.Context, c *call) error {
		if len(c.args) > 0 {
			return a.onNamed(ctx, c)
		}
		ids, err := a.find(ctx, c, filter)
		switch {
		case err != nil:
			return err
		case *dryRun && c.json:
			c.printJSON(actionJSON{Matched: len(ids)})
			return nil
		case *dryRun:
			c.printf("%s would be %s", count(len(ids), "job"), a.past)
			return nil
		case !*yes && len(ids) > 0:
			if err := confirm(ctx, cmd, fmt.Sprintf("%s would be %s", count(len(ids), "job"), a.past)); err != nil {
				return err
			}
		}
		return a.onFound(ctx, c, filter.Filter, ids)
	})
	return cmd
}

// onNamed goes on past a job that refuses, but not past a store that fails.
func (a jobAction) onNamed(ctx context.Context, c *call) error {
	ids, err := parseEach(c.args, notation.ID)
	if err != nil {
		return err
	}
	done := actionJSON{Matched: len(ids), Copies: map[errand.ID]errand.ID{}}
	var errs []error
	for _, id := range ids {
		successor, err := a.one(c.client, ctx, id)
		if err != nil {
			if errs = append(errs, err); !lifecycle.IsRefusal(err) {
				break
			}
			continue
		}
		text := a.past + " " + id.String()
		if done.Changed++; successor != id {
			done.Copies[id], text = successor, text+" as "+successor.String()
		}
		if !c.json {
			c.printf("%s", text)
		}
		c.err = c.flush()
	}
	if c.json {
		c.printJSON(done)
	}
	return errors.Join(errs...)
}

// find fixes the jobs to change before any is, so that they are the ones agreed
// to, and a job that fails again at once is not requeued twice.
func (a jobAction) find(ctx context.Context, c *call, filter *filterFlags) (ids []errand.ID, err error) {
	allowed := a.States()
	for _, state := range filter.States {
		if !slices.Contains(allowed, state) {
			return nil, usagef("%s is not for %s jobs, but for those that are %s", a.name, state, strings.Join(notation.StateNames(allowed), ", "))
		}
	}
	if len(filter.States) == 0 {
		filter.States = a.Usual
	}
	_, err = filter.each(ctx, c, func(j *errand.Job) { ids = append(ids, j.ID) })
	slices.SortFunc(ids, func(a, b errand.ID) int { return slices.Compare(a[:], b[:]) }) // oldest first
	return slices.Compact(ids), err
}

// onFound changes those of the jobs that still match, and says how many even if it is cut short.
func (a jobAction) onFound(ctx context.Context, c *call, filter errand.Filter, ids []errand.ID) (err error) {
	done, progress := actionJSON{Matched: len(ids)}, c.startProgress()
	for filter.IDs = range slices.Chunk(ids, pageSize) {
		var n int
		n, err = a.Where(c.client, ctx, filter)
		if done.Changed += n; err != nil {
			break
		}
		progress.showf("%s %d of %d", a.past, done.Changed, len(ids))
	}
	progress.clear()
	switch {
	case c.json:
		c.printJSON(done)
	case done.Changed < done.Matched:
		c.printf("%s %d of %s", a.past, done.Changed, count(done.Matched, "job"))
	default:
		c.printf("%s %s", a.past, count(done.Changed, "job"))
	}
	return err
}

// confirm returns nil if someone at a terminal agrees.
func confirm(ctx context.Context, cmd *cobra.Command, consequence string) error {
	if !isTerminal(cmd.InOrStdin()) {
		return usagef("%s; add --yes to go ahead", consequence)
	}
	cmd.PrintErrf("%s. Go ahead? [y/N] ", line(consequence))
	answer, err := interruptibly(ctx, func() (string, error) { return bufio.NewReader(cmd.InOrStdin()).ReadString('\n') })
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer == "y" || answer == "yes" {
		return nil
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return cmp.Or(err, exitf(exitInterrupted, "nothing was changed"))
}
