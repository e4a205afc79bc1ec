package web

import (
	"context"
	"math"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
)

type scheduleList struct {
	Schedules []jsonview.Schedule `json:"schedules"`
	Cursor    string              `json:"cursor,omitempty" doc:"Present while there may be more, also on a short or empty page."`
}

type scheduleSearch struct {
	Text     string `query:"q" maxLength:"200" doc:"Text in the name, in any case."`
	Skipping bool   `query:"skipping" doc:"Only those that have skipped three ticks in a row."`
	Limit    int    `query:"limit" minimum:"1" maximum:"1000" doc:"The most to return. Without it, the answer has all that match."`
	Cursor   string `query:"cursor" doc:"From the last page."`
}

func (h *Handler) listSchedules(ctx context.Context, in *scheduleSearch) (*body[scheduleList], error) {
	found, err := h.findSchedules(ctx, errand.ScheduleFilter{Text: in.Text, Skipping: in.Skipping, Limit: in.Limit, Cursor: in.Cursor})
	return answer(scheduleList{jsonview.List(found.Schedules, jsonview.NewSchedule), found.Cursor}, err)
}

// findSchedules returns up to f.Limit schedules, or fewer if that takes long. With no limit it returns all.
func (h *Handler) findSchedules(ctx context.Context, f errand.ScheduleFilter) (found errand.SchedulePage, err error) {
	const atOnce = 1000
	wanted, deadline := f.Limit, time.Now().Add(patience)
	if wanted == 0 {
		wanted, deadline = math.MaxInt, deadline.Add(readTimeout)
	}
	for more := true; more; more = f.Cursor != "" && len(found.Schedules) < wanted && time.Now().Before(deadline) {
		f.Limit, f.MaxScan = min(wanted-len(found.Schedules), atOnce), atOnce
		page, err := h.client.FindSchedules(ctx, f)
		if err != nil {
			return found, err
		}
		found.Schedules, found.Cursor, f.Cursor = append(found.Schedules, page.Schedules...), page.Cursor, page.Cursor
	}
	return found, nil
}
