package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/front/notation"
	"github.com/errand/errand/internal/front/operator"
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
	// Members are those that go with the batches that matched, and did not match themselves.
	Members int `json:"members,omitempty"`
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
	filter := newFilterFlags(withIfVersion(cmd), 0)
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask first")
	dryRun := cmd.Flags().Bool("dry-run", false, "count the jobs that match, and change none")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) == 0 && filter.empty():
			return errors.New("give the IDs of jobs, or a filter such as --state or --kind")
		case len(args) > 0 && (!filter.empty() || filter.limit > 0 || *dryRun):
			return errors.New("IDs do not go with filters, --limit or --dry-run")
		case len(args) != 1 && cmd.Flags().Changed(ifVersionFlag):
			return errors.New("--if-version goes with the ID of one job")
		}
		return nil
	}
	cmd.RunE = onStore(func(ctx context.Context, c *call) error {
		if len(c.args) > 0 {
			return a.onNamed(ctx, c)
		}
		found, err := a.find(ctx, c, filter)
		switch {
		case err != nil:
			return err
		case *dryRun && c.json:
			c.printJSON(actionJSON{Matched: len(found.ids), Members: found.members})
			return nil
		case *dryRun:
			c.printf("%s", found.consequence(a.past))
			return nil
		case !*yes && len(found.ids) > 0:
			if err := confirm(ctx, cmd, found.consequence(a.past)); err != nil {
				return err
			}
		}
		return a.onFound(ctx, c, filter, found)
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
			errs = append(errs, err)
			if !lifecycle.IsRefusal(err) {
				break
			}
			continue
		}
		text := a.past + " " + id.String()
		done.Changed++
		if successor != id {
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

// selection is what a filter matched when its jobs were counted.
type selection struct {
	ids     []errand.ID // oldest first
	members int
}

func (s selection) consequence(past string) string {
	text := fmt.Sprintf("%s would be %s", count(len(s.ids)+s.members, "job"), past)
	if s.members > 0 {
		text += fmt.Sprintf(": %d by the filter, and %d as members of batches among those", len(s.ids), s.members)
	}
	return text
}

// find counts the jobs to change, and holds the filter to that moment.
func (a jobAction) find(ctx context.Context, c *call, filter *filterFlags) (found selection, err error) {
	allowed := a.States()
	for _, state := range filter.States {
		if !slices.Contains(allowed, state) {
			return found, usagef("%s is not for %s jobs, but for those that are %s", a.name, state, strings.Join(notation.StateNames(allowed), ", "))
		}
	}
	if len(filter.States) == 0 {
		filter.States = a.Usual
	}
	if filter.AsOf, err = c.now(ctx); err != nil {
		return found, err
	}
	tally, seen := operator.Tally{Action: a.Action}, map[errand.ID]bool{}
	_, err = filter.each(ctx, c, func(j *errand.Job) {
		if !seen[j.ID] { // one that moves may be listed twice
			seen[j.ID] = true
			tally.Add(j)
		}
	})
	if err != nil {
		return found, err
	}
	found.ids = slices.SortedFunc(maps.Keys(seen), errand.ID.Compare)
	found.members, _, err = tally.Members(ctx, c.client, time.Time{})
	return found, err
}

// onFound changes those of the jobs that still match, and says how many even if it is cut short.
func (a jobAction) onFound(ctx context.Context, c *call, filter *filterFlags, found selection) (err error) {
	done, progress := actionJSON{Matched: len(found.ids), Members: found.members}, c.startProgress()
	steps := slices.Collect(slices.Chunk(found.ids, pageSize))
	if len(steps) > 0 && filter.limit == 0 && operator.Moving(filter.States) {
		steps = append(steps, nil) // the filter alone finds the jobs that moved while they were counted
	}
	for _, filter.IDs = range steps {
		var n int
		n, err = a.Where(c.client, ctx, filter.Filter)
		done.Changed += n
		if err != nil {
			break
		}
		progress.showf("%s %d of %d", a.past, done.Changed, done.Matched)
	}
	progress.clear()
	switch {
	case c.json:
		c.printJSON(done)
	case done.Changed < done.Matched:
		c.printf("%s %d of %s", a.past, done.Changed, count(done.Matched, "job"))
		if err == nil {
			c.notef("The others no longer matched, or went with their batch.")
		}
	case done.Members > 0:
		c.printf("%s %s, and the members of the batches among them", a.past, count(done.Changed, "job"))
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
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer == "y" || answer == "yes" {
		return nil
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return cmp.Or(err, exitf(exitInterrupted, "nothing was changed"))
}
