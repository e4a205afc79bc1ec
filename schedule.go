package errand

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/errand/errand/internal/base/payload"
	"github.com/errand/errand/internal/base/timezone"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/schedule"
	"github.com/errand/errand/internal/engine/txn"
)

// Schedule is a recurring job. It fires once per tick, however many servers run.
type Schedule struct {
	Name string
	// Spec is cron text, such as "0 8 * * MON", or an interval, such as
	// "@every 90s". Package cron has the syntax.
	Spec string
	// Zone is where Spec is read, by its IANA or Windows name. The default is UTC.
	Zone string
	// Request is the job of each tick. Under [Client.SetSchedule], what its options
	// leave open follows the defaults that are published for its kind at the tick.
	Request Request
	// Start and End, where set, bound the ticks, inclusively. An interval counts
	// from Start, or else from when the schedule was set.
	Start, End time.Time
	// Missed says what becomes of ticks that passed while no server ran. By
	// default the latest of them runs.
	Missed Missed
	// Overlap says what a tick does while the last run is unfinished. By default
	// it is skipped. If that run only waits to retry, it fails and the tick runs.
	Overlap Overlap
}

// ScheduleInfo is a stored schedule and its state.
type ScheduleInfo struct {
	Schedule
	// Programs are those that declare it in a [ServerConfig].
	Programs []string
	Owner    string // see [Client.AsOwner]
	Paused   bool
	// Next is the next five ticks, in the schedule's zone. It is empty if the
	// schedule is paused or has ended.
	Next     []time.Time
	LastTick time.Time // that made a job
	LastRun  ID
	// Skipped is the last 20 ticks that made no job, oldest first.
	Skipped []SkippedTick
	// SkippedInARow counts the ticks skipped for overlap since one ran. Three
	// need attention, and raise the alerts of [Client.AddAlert].
	SkippedInARow int
	ChangedBy     string // see [Client.ActingAs]
	Version       string // see [Client.IfUnchanged]
}

// SkippedTick is a tick that made no job.
type SkippedTick struct {
	Tick   time.Time
	Reason string
}

// MaskedArgs returns the arguments of the schedule's job as [Job.MaskedArgs] does.
func (s ScheduleInfo) MaskedArgs() json.RawMessage {
	if s.Request.kind == nil {
		return nil
	}
	return payload.Mask(s.Request.Args(), s.Request.kind.Secrets)
}

func (s *Schedule) definition() (d schedule.Definition, err error) {
	if err := refusal.CheckName("the schedule's name", s.Name); err != nil {
		return d, err
	}
	d = schedule.Definition{
		Name: s.Name, Timing: schedule.Timing{Spec: s.Spec, Zone: timezone.IANA(s.Zone)},
		CatchUp: max(0, int(cmp.Or(s.Missed, 1))), Overlap: schedule.Overlap(s.Overlap),
	}
	var badStart, badEnd error
	d.Start, badStart = storeTime(s.Start)
	d.End, badEnd = storeTime(s.End)
	if !s.End.IsZero() {
		d.End = max(d.End, 1)
	}
	_, badTiming := schedule.ParseTiming(d.Timing)
	run, badJob := s.Request.draft(onSchedule, new(job.Job))
	err = cmp.Or(badStart, badEnd, badTiming, badJob, s.Request.checkArgs(),
		checkRange("Missed", int(s.Missed), int(MissedSkip), schedule.MaxCatchUp),
		checkRange("Overlap", int(s.Overlap), 0, int(OverlapAllow)))
	if err != nil {
		return d, refusal.Invalid("schedule %q: %s", s.Name, refusal.Message(err))
	}
	d.SetDraft(run.Job)
	d.FollowsKind, d.Given = s.Request.schedule == nil || s.Request.schedule.FollowsKind, s.Request.givenSettings()
	return d, nil
}

var settingOfOption = map[string]schedule.Setting{
	"Queue": schedule.QueueSetting, "Priority": schedule.PrioritySetting, "Retries": schedule.RetriesSetting,
	"Backoff": schedule.BackoffSetting, "Timeout": schedule.TimeoutSetting, "AtMostOnce": schedule.AtMostOnceSetting,
	"Keep": schedule.KeepSetting, "Limit": schedule.LimitSetting, "LimitInOrder": schedule.LimitSetting,
	"Rate": schedule.RateSetting, "OnFailure": schedule.OnFailureSetting, "OnEnd": schedule.OnEndSetting,
}

// givenSettings returns what r does not leave to its kind's defaults.
func (r *Request) givenSettings() []schedule.Setting {
	var given []schedule.Setting
	if r.schedule != nil {
		given = slices.Clone(r.schedule.Given)
	}
	own := draft{Job: new(job.Job)}
	for _, o := range r.opts {
		if setting, ok := settingOfOption[o.name]; ok {
			given = append(given, setting)
		} else if o.set != nil {
			o.set(&own)
		}
	}
	for _, label := range own.Labels {
		given = append(given, schedule.Setting(label))
	}
	for _, h := range own.Headers {
		given = append(given, schedule.HeaderSetting+schedule.Setting(h.Name))
	}
	slices.Sort(given)
	return slices.Compact(given)
}

// requestOf returns a request that sets a stored schedule to what it is.
func requestOf(s *schedule.WithRun) Request {
	j := s.Run
	if j == nil {
		return Request{}
	}
	r := Request{
		kind: &job.Kind{Name: j.Kind, Aliases: j.Aliases, Queue: j.Queue, Priority: j.Priority, Labels: j.Labels, Policy: j.Policy},
		args: j.Args, schedule: &s.Definition,
	}
	if j.UniqueKey != "" {
		r = r.With(Option{"Unique", onJob | onSchedule, nil, func(d *draft) { d.UniqueKey, d.UniqueFor = j.UniqueKey, j.UniqueFor }})
	}
	if j.LenientArgs {
		r = r.With(Lenient())
	}
	if s.Kind != nil {
		r.kind.Shape, r.kind.Lenient, r.untyped = s.Kind.Shape, s.Kind.Lenient, true
		// Stored arguments that no longer fit must not block a change to something else.
		r.untyped = r.checkArgs() == nil
	}
	return r
}

func newScheduleInfo(s *schedule.WithRun) ScheduleInfo {
	info := ScheduleInfo{
		Schedule: Schedule{
			Name: s.Name, Spec: s.Spec, Zone: s.Zone, Start: s.Start.Std(), End: s.End.Std(),
			Missed: Missed(s.CatchUp), Overlap: Overlap(s.Overlap), Request: requestOf(s),
		},
		Programs: s.Programs, Owner: s.Owner, Paused: s.Paused, LastTick: s.LastTick.Std(), LastRun: ID(s.LastRun),
		SkippedInARow: s.SkipsInARow, ChangedBy: s.ChangedBy, Version: s.Version(),
	}
	if s.CatchUp <= 1 {
		info.Missed--
	}
	if ticks, err := schedule.ParseTiming(s.Timing); err == nil {
		for next := s.Next; next != 0 && len(info.Next) < 5; next = ticks.After(next) {
			info.Next = append(info.Next, next.Std().In(ticks.Location()))
		}
	}
	for _, skip := range s.Skips {
		info.Skipped = append(info.Skipped, SkippedTick{skip.Tick.Std(), skip.Reason})
	}
	return info
}

// SetSchedule stores a schedule, or changes the one of that name. Setting it
// again unchanged changes nothing, a change never runs past ticks, and a pause
// stays. The schedule stays until it is deleted; for schedules that follow a
// program's code, see [ServerConfig].
func (c *Client) SetSchedule(ctx context.Context, s Schedule) error {
	d, err := s.definition()
	if err != nil {
		return err
	}
	return schedule.Set(ctx, c.engine.DB, d, c.actor)
}

// AsOwner returns a client for code that derives schedules from records of its own,
// as package script does. The owner names those records for people, as in "the
// table reminders". Others may pause and trigger a schedule that it sets, but their
// changes and deletes are refused, with an error that matches [ErrState].
//
// If the owner deletes a paused schedule and sets it again, it is still paused,
// unless the owner has resumed it in between. A [Unique] key on its request only has
// ticks give way to jobs from elsewhere, and keeps no [Client.Trigger] from running.
func (c *Client) AsOwner(owner string) *Client {
	copied := *c
	copied.actor = txn.Actor{Name: c.actor.Name, Owner: owner}
	return &copied
}

// Schedule returns the schedule of a name.
func (c *Client) Schedule(ctx context.Context, name string) (ScheduleInfo, error) {
	s, err := schedule.Get(ctx, c.engine.DB, name)
	if err != nil {
		return ScheduleInfo{}, err
	}
	infos, err := c.describeSchedules(ctx, s)
	if err != nil {
		return ScheduleInfo{}, err
	}
	return infos[0], nil
}

func (c *Client) describeSchedules(ctx context.Context, stored ...schedule.Schedule) ([]ScheduleInfo, error) {
	schedules, err := schedule.WithRuns(ctx, c.engine.DB, stored...)
	if err != nil {
		return nil, err
	}
	infos := slices.Grow([]ScheduleInfo(nil), len(schedules))
	for i := range schedules {
		infos = append(infos, newScheduleInfo(&schedules[i]))
	}
	return infos, nil
}

// Schedules returns all schedules, by name.
func (c *Client) Schedules(ctx context.Context) ([]ScheduleInfo, error) {
	stored, err := schedule.All(ctx, c.engine.DB)
	if err != nil {
		return nil, err
	}
	return c.describeSchedules(ctx, stored...)
}

// DeleteSchedule removes a schedule. Its runs stay.
func (c *Client) DeleteSchedule(ctx context.Context, name string) error {
	return schedule.Delete(ctx, c.engine.DB, name, c.actor)
}

// PauseSchedule stops a schedule's ticks until it is resumed, across restarts and deploys.
func (c *Client) PauseSchedule(ctx context.Context, name string) error {
	return schedule.Pause(ctx, c.engine.DB, name, true, c.actor)
}

// ResumeSchedule goes on with the next tick from now.
func (c *Client) ResumeSchedule(ctx context.Context, name string) error {
	return schedule.Pause(ctx, c.engine.DB, name, false, c.actor)
}

// Trigger runs a schedule's job now, even if it is paused, and leaves its ticks
// alone. Unless the overlap policy says otherwise, the run starts after an
// unfinished one; if one already waits like that, Trigger returns its ID.
func (c *Client) Trigger(ctx context.Context, name string) (ID, error) {
	id, err := schedule.Trigger(ctx, c.engine, name, c.actor)
	if err != nil {
		return ID{}, err
	}
	return ID(id), nil
}
