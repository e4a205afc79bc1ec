package errand

import (
	"cmp"
	"context"
	"strings"

	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/schedule"
)

// ScheduleFilter selects schedules. A schedule must match every field that is set.
type ScheduleFilter struct {
	// Text must be in the name, in any case. It has no index.
	Text string
	// Skipping selects those that have skipped three ticks in a row and still tick. It reads no others.
	Skipping bool

	// Limit is the most to return, 50 by default and 10,000 at most.
	Limit int
	// Cursor goes on from an earlier page. It is the name after which to start.
	Cursor string
	// MaxScan makes the search return after about this many names, with a page that may be
	// short or empty and a Cursor. By default it fills the page.
	MaxScan int
}

// SchedulePage is a part of the schedules that match a filter.
type SchedulePage struct {
	Schedules []ScheduleInfo
	Cursor    string // for the next page; empty if there is none
}

// FindSchedules returns the schedules that match a filter, by name.
func (c *Client) FindSchedules(ctx context.Context, f ScheduleFilter) (page SchedulePage, err error) {
	if f.Limit < 0 || f.Limit > maxPage {
		return page, refusal.Invalid("the filter's Limit is %d; it is at most 10,000, so go on with the page's Cursor", f.Limit)
	}
	if f.Cursor != "" {
		if err := refusal.CheckName("the Cursor", f.Cursor); err != nil {
			return page, err
		}
	}
	stored, cursor, err := schedule.Find(ctx, c.engine.DB, schedule.Search{
		Text: strings.ToLower(f.Text), Skipping: f.Skipping, After: f.Cursor, Limit: cmp.Or(f.Limit, defaultPage), MaxScan: f.MaxScan,
	})
	if err != nil {
		return page, err
	}
	schedules, err := c.describeSchedules(ctx, stored...)
	return SchedulePage{schedules, cursor}, err
}
