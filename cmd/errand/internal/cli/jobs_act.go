package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/cmd/errand/internal/console"
	"github.com/errand/errand/cmd/errand/internal/exit"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/front/notation"
	"github.com/errand/errand/internal/front/operator"
)

// A jobAction is a command that changes the jobs named, or all that match a filter.
type jobAction struct {
	name, past, short string
	operator.Action
	// one changes a single job. It returns that job's ID, or the ID of the copy that it made.
	one func(*errand.Client, context.Context, errand.ID) (errand.ID, error)
}

var jobActions = []jobAction{
	{"cancel", "cancelled", "Cancel unfinished jobs", operator.Cancel, keepingID((*errand.Client).Cancel)},
	{"requeue", "requeued", "Run failed or cancelled jobs again, or copies of succeeded ones", operator.Requeue, (*errand.Client).Requeue},
	{"run-now", "released", "End the wait of scheduled or retrying jobs", operator.RunNow, keepingID((*errand.Client).RunNow)},
	{"delete", "deleted", "Cancel and erase jobs, with their logs and results", operator.Delete, keepingID((*errand.Client).Delete)},
}

func keepingID(act func(*errand.Client, context.Context, errand.ID) error) func(*errand.Client, context.Context, errand.ID) (errand.ID, error) {
	return func(c *errand.Client, ctx context.Context, id errand.ID) (errand.ID, error) {
		return id, act(c, ctx, id)
	}
}

// actionJSON is what an action prints with --json.
type actionJSON struct {
	Matched int `json:"matched"`
	Changed int `json:"changed"`
	// Members counts the jobs that did not match themselves, but are in a batch that did.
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
	filter := newFilterFlags(withYes(withIfVersion(cmd)), 0)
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
		case *dryRun && c.JSON:
			c.PrintJSON(actionJSON{Matched: len(found.ids), Members: found.members})
			return nil
		case *dryRun:
			c.Printf("%s", found.consequence(a.past))
			return nil
		case len(found.ids) > 0:
			if err := c.confirm(ctx, found.consequence(a.past)); err != nil {
				return err
			}
		}
		return a.onFound(ctx, c, filter, found)
	})
	return cmd
}

// onNamed changes the jobs whose IDs were given. It goes on after a refusal, and stops if the store fails.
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
			if !refusal.Is(err) {
				break
			}
			continue
		}
		text := a.past + " " + id.String()
		done.Changed++
		if successor != id {
			done.Copies[id], text = successor, text+" as "+successor.String()
		}
		if !c.JSON {
			c.Printf("%s", text)
		}
		_ = c.Flush() // The last flush returns a failure again.
	}
	if c.JSON {
		c.PrintJSON(done)
	}
	return errors.Join(errs...)
}

// selection is what a filter matched when its jobs were counted.
type selection struct {
	ids     []errand.ID // oldest first
	members int
}

func (s selection) consequence(past string) string {
	text := fmt.Sprintf("%s would be %s", console.Count(len(s.ids)+s.members, "job"), past)
	if s.members > 0 {
		text += fmt.Sprintf(": %d by the filter, and %d as members of batches among those", len(s.ids), s.members)
	}
	return text
}

// find counts the jobs to change, and keeps the filter from matching any that come later.
func (a jobAction) find(ctx context.Context, c *call, filter *filterFlags) (found selection, err error) {
	allowed := a.States()
	for _, state := range filter.States {
		if !slices.Contains(allowed, state) {
			return found, exit.Usagef("%s is not for %s jobs, but for those that are %s", a.name, state, strings.Join(notation.StateNames(allowed), ", "))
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
		if !seen[j.ID] { // A job that changes meanwhile may be listed twice.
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
	done, progress := actionJSON{Matched: len(found.ids), Members: found.members}, c.StartProgress()
	steps := slices.Collect(slices.Chunk(found.ids, pageSize))
	if len(steps) > 0 && filter.limit == 0 && operator.Moving(filter.States) {
		steps = append(steps, nil) // A last step with no IDs finds the jobs that the count missed as they moved.
	}
	for _, ids := range steps {
		var n int
		filter.IDs = ids
		n, err = a.Where(c.client, ctx, filter.Filter)
		done.Changed += n
		if err != nil {
			break
		}
		progress.Showf("%s %d of %d", a.past, done.Changed, done.Matched)
	}
	progress.Clear()
	switch {
	case c.JSON:
		c.PrintJSON(done)
	case done.Changed < done.Matched:
		c.Printf("%s %d of %s", a.past, done.Changed, console.Count(done.Matched, "job"))
		if err == nil {
			c.Notef("The others no longer matched, or went with their batch.")
		}
	case done.Members > 0:
		c.Printf("%s %s, and the members of the batches among them", a.past, console.Count(done.Changed, "job"))
	default:
		c.Printf("%s %s", a.past, console.Count(done.Changed, "job"))
	}
	return err
}

func jobsRescheduleCommand() *cobra.Command {
	cmd := jobCommand("reschedule ID TIME", "Have a waiting job go on at another time", operator.Reschedulable, reschedule)
	cmd.Example = `  errand jobs reschedule 019b7f3e-5c1a-7d42-9a31-6f0c2b8e4d17 "2030-01-31 08:00"
  errand jobs reschedule 019b7f3e-5c1a-7d42-9a31-6f0c2b8e4d17 2h   # from now`
	return withIfVersion(cmd)
}

func reschedule(ctx context.Context, c *call, id errand.ID) error {
	now, err := c.now(ctx)
	if err != nil {
		return err
	}
	at, err := notation.Future(c.args[1], now, time.Local)
	if err != nil {
		return exit.Usagef("%.60q: %w", c.args[1], err)
	}
	return c.donef(c.client.Reschedule(ctx, id, at), "moved %s to %s", id, console.LocalTime(at))
}

func jobsGiveUpCommand() *cobra.Command {
	cmd := jobCommand("give-up ID", "Let a batch go on without a member", operator.Abandonable, func(ctx context.Context, c *call, id errand.ID) error {
		return c.donef(c.client.GiveUp(ctx, id), "gave up on %s", id)
	})
	cmd.Long = cmd.Short + `.

The member is skipped for good, so the batch can succeed. With the ID of a batch
that has ended, all its failed and cancelled members are, also deleted ones.`
	return withIfVersion(cmd)
}

func jobsRequeueWithCommand() *cobra.Command {
	var w waitFlags
	const short = "Run a linked copy of an ended job with other arguments, and print its ID"
	cmd := jobCommand("requeue-with ID ARGS_JSON", short, operator.Requeue.Usual, func(ctx context.Context, c *call, id errand.ID) error {
		args, err := c.readArguments(ctx, c.args[1:])
		if err != nil {
			return err
		}
		run, err := c.client.RequeueWith(ctx, id, args)
		if err != nil {
			return err
		}
		return w.announce(ctx, c, run)
	})
	cmd.Long = short + `.

The job itself stays as it is. A secret's "********" that is left in its place
keeps the secret. Give - as ARGS_JSON to read the arguments from standard input.`
	cmd.Example = `  errand jobs requeue-with 019b7f3e-5c1a-7d42-9a31-6f0c2b8e4d17 '{"UserID": 43, "Key": "********"}'`
	return w.addTo(withIfVersion(cmd))
}
