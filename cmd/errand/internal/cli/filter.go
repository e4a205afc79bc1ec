package cli

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/cmd/errand/internal/console"
	"github.com/errand/errand/internal/front/notation"
	"github.com/errand/errand/script"
)

// filterFlags select jobs.
type filterFlags struct {
	errand.Filter
	limit uint
}

func newFilterFlags(cmd *cobra.Command, limit uint) *filterFlags {
	f, flags := &filterFlags{}, cmd.Flags()
	flags.FuncP("state", "s", "only jobs in these `STATES`", into(&f.States, func(text string) ([]errand.State, error) {
		more, err := parseEach(strings.Split(text, ","), notation.State)
		return append(f.States, more...), err
	}))
	flags.StringArrayVarP(&f.Kinds, "kind", "k", nil, "only jobs of this `KIND`; may be repeated")
	flags.StringArrayVar(&f.Queues, "queue", nil, "only jobs on this `QUEUE`; may be repeated")
	flags.Func("tag", "only jobs with this `TAG`", into(&f.Tag, parseText))
	flags.Func("schedule", "only runs of the schedule `NAME`", into(&f.Schedule, parseText))
	flags.Func("batch", "only members of the batch `ID`", into(&f.Batch, notation.ID))
	flags.Func("child-of", "only children of the job `ID`", into(&f.ChildOf, notation.ID))
	flags.Func("since", "only jobs last changed since this `TIME`, or an age such as 2h", into(&f.Since, parsePast))
	flags.Func("until", "only jobs last changed before this `TIME`, or an age such as 7d", into(&f.Until, parsePast))
	flags.Func("search", "only jobs with this `TEXT` in their arguments or error", into(&f.Text, func(text string) (string, error) { return parseText(strings.TrimSpace(text)) }))
	flags.Func("group", "only jobs of this `GROUP` from errand jobs failures", into(&f.Group, parseText))
	flags.UintVarP(&f.limit, "limit", "n", limit, "take at most `N` jobs; 0 is all")
	completeFlagWith(cmd, "state", notation.StateNames(errand.States())...)
	completeFlag(cmd, "kind", kindNames)
	completeFlag(cmd, "queue", queueNames)
	completeFlag(cmd, "schedule", scheduleNames)
	return f
}

func (f *filterFlags) empty() bool { return reflect.ValueOf(f.Filter).IsZero() }

// resolveScripts replaces a script's name with its kind, unless that name is a kind itself.
func (f *filterFlags) resolveScripts(ctx context.Context, client *errand.Client) error {
	if len(f.Kinds) == 0 {
		return nil
	}
	taken, badKinds := client.Kinds(ctx)
	counts, badCounts := client.Counts(ctx)
	if err := cmp.Or(badKinds, badCounts); err != nil {
		return err
	}
	for _, n := range counts {
		taken = append(taken, n.Kind)
	}
	for i, name := range f.Kinds {
		if slices.Contains(taken, name) {
			continue
		}
		switch s, err := scriptNamed(ctx, client, name); {
		case err == nil && s.Type != script.Continuous:
			f.Kinds[i] = s.Kind()
		case err != nil && !errors.Is(err, errand.ErrNotFound):
			return err
		}
	}
	return nil
}

const pageSize = 500

// each visits the jobs that match, up to the limit, and says whether there may be more.
func (f *filterFlags) each(ctx context.Context, c *call, visit func(*errand.Job)) (more bool, err error) {
	if err := f.resolveScripts(ctx, c.client); err != nil {
		return false, err
	}
	progress := c.StartProgress()
	defer progress.Clear()
	filter := f.Filter
	filter.MaxScan = 10 * pageSize
	for found, pages := uint(0), 1; ; pages++ {
		filter.Limit = pageSize
		if f.limit > 0 {
			filter.Limit = int(min(f.limit-found, pageSize))
		}
		page, err := c.client.Find(ctx, filter)
		if err != nil {
			return false, err
		}
		for _, job := range page.Jobs {
			visit(job)
		}
		found, filter.Cursor = found+uint(len(page.Jobs)), page.Cursor
		if page.Cursor == "" || f.limit > 0 && found >= f.limit {
			return page.Cursor != "", nil
		}
		progress.Showf("searching: %d found in %s", found, console.Count(pages, "page"))
	}
}
