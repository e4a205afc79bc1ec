package script

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/rawbody"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/schedule"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/script/internal/entry"
	"github.com/errand/errand/script/internal/process"
	"github.com/errand/errand/script/internal/webjobs"
)

const (
	triggerHeader = "script-trigger"
	// A run's progress note is versionNote and a digest. Unlike its result, that is there from its start.
	versionNote = "Version "
	// maxArguments keeps clear of the kernel's limit on one environment variable.
	maxArguments = 100 << 10
)

// RunOptions says how to start a run. The zero value works.
type RunOptions struct {
	// Arguments is split at white space, with double quotes to group. No shell sees it.
	Arguments string
	// Trigger says who asks, for the history.
	Trigger string
	// RefuseIfBusy fails with [ErrBusy] while another run is going or about to.
	// Otherwise the new run waits its turn. Neither holds for a script whose overlap is allow.
	RefuseIfBusy bool
}

// Run enqueues a run of a triggered script or a command, and returns its job's ID.
func (c *Client) Run(ctx context.Context, ref Ref, options RunOptions) (id errand.ID, err error) {
	tx := c.db.Read(ctx)
	ref, err = resolve(tx, ref)
	switch site := readSite(tx); {
	case err != nil || tx.Err != nil:
		return id, cmp.Or(err, tx.Err)
	case ref.Type == Continuous:
		return id, refusal.State("%q is continuous; it can be started and stopped", ref)
	case site.Stopped && ref.Type == Triggered:
		return id, refusal.State("%w", ErrAllStopped)
	case len(options.Arguments) > maxArguments || strings.Contains(options.Arguments, "\x00"):
		return id, refusal.Invalid("the arguments are over %d KiB or contain NUL", maxArguments>>10)
	}
	if ref.Type == Triggered {
		def, err := deployed(tx, ref)
		if err != nil {
			return id, err
		}
		if err := checkBatchArguments(tx, def.Current, options.Arguments); err != nil {
			return id, err
		}
		options.RefuseIfBusy = options.RefuseIfBusy && def.Current.Settings.Overlap != errand.OverlapAllow
	}
	args, _ := json.Marshal(runArgs{options.Arguments}) // A string always encodes.
	request, err := c.jobs.RequestByName(ctx, ref.Kind(), args)
	if err != nil {
		return id, err
	}
	if options.Trigger != "" {
		request = request.With(errand.Header(triggerHeader, options.Trigger))
	}
	if !options.RefuseIfBusy {
		return c.jobs.Enqueue(ctx, request)
	}
	others, err := c.jobs.Find(ctx, errand.Filter{
		Kinds: []string{ref.Kind()}, States: []errand.State{errand.Throttled, errand.Enqueued, errand.Running}, Limit: 1,
	})
	busy := len(others.Jobs) > 0
	if err == nil && !busy {
		id, err = c.jobs.Enqueue(ctx, request.With(errand.Unique(soleRun), errand.ReportDuplicate(&busy)))
	}
	if err == nil && busy {
		return errand.ID{}, refusal.State("%q: %w", ref, ErrBusy)
	}
	return id, err
}

// checkBatchArguments refuses now what a .cmd or .bat file could not be given later.
func checkBatchArguments(tx *txn.Tx, current *release, arguments string) error {
	e := current.Windows
	_, unfit := process.BatchLine(slices.Concat([]string{e.File}, e.Args, webjobs.SplitArguments(arguments)))
	if !process.IsBatch(e.File) || unfit == nil {
		return nil
	}
	mayRunOnWindows := slices.ContainsFunc(presences(tx), func(p presence) bool { return p.Windows && current.Settings.isForHost(p.Name) })
	if mayRunOnWindows || !entry.RunsOnUnix(current.Unix.File) {
		return refusal.Invalid("%w", unfit)
	}
	return tx.Err
}

// Run is a run of a triggered script or a command.
type Run struct {
	*errand.Job
	// WebJobsID is its WEBJOBS_RUN_ID: when it was enqueued, as 18 digits.
	WebJobsID string
	// Trigger says who or what started it, if that is known: the one given in
	// [RunOptions], its schedule, or whoever triggered that by hand.
	Trigger string
	// Scheduled says that a tick started it.
	Scheduled bool
	// Arguments is the text that is split into its command line's arguments.
	Arguments string
	// Version is the digest of the version that it has run, if any.
	Version string
	// Start and End are those of the last attempt. Each is zero until it has happened.
	Start, End time.Time
	// Server is where it ran, once it has ended.
	Server string
	// Aborted says that it ended with no verdict of its own: it was cancelled or
	// skipped, or its server stopped or was lost.
	Aborted bool
	// Exit is nil unless the run has ended and its process was seen to.
	Exit *Exit
}

// Exit is how a run's process ended. It is the result of the run's job.
type Exit struct {
	// Code is -1 if a signal ended it.
	Code   int    `json:"exit_code"`
	Signal string `json:"signal,omitzero"`
	// Version is the digest of what ran.
	Version string `json:"version,omitzero"`
}

// RunOf reads a script's job as a run.
func RunOf(job *errand.Job) Run {
	run := Run{Job: job, WebJobsID: webjobs.RunID(job.ID), Trigger: job.Headers[triggerHeader]}
	run.Scheduled = job.Schedule != ""
	if run.Scheduled {
		run.Trigger = cmp.Or(run.Trigger, webjobs.ScheduleTrigger+job.Schedule)
	}
	if job.Headers[rawbody.Header] == "" {
		run.Arguments = argumentsOf(job.MaskedArgs())
	}
	run.Version = strings.TrimPrefix(job.Progress.Note, versionNote)
	for _, event := range job.History {
		if event.State == errand.Running {
			run.Start, run.Server = event.Time, event.Server
		}
		if who, byHand := strings.CutPrefix(event.Reason, schedule.Triggered); byHand && event.State == errand.Awaiting && run.Scheduled {
			run.Trigger, run.Scheduled = "Triggered"+cmp.Or(who, " by hand"), false
		}
	}
	if job.State == errand.Running {
		run.Start, run.Server = job.Changed, ""
	}
	if job.State.Final() {
		run.End = job.Changed
		run.Aborted = job.DecodeResult(&run.Exit) != nil || job.State == errand.Cancelled
	}
	if run.Exit != nil {
		run.Version = run.Exit.Version
	}
	return run
}

// History returns the latest runs of a triggered script or a command, newest
// first. A limit of 0 is the site's HistorySize.
func (c *Client) History(ctx context.Context, ref Ref, limit int) ([]Run, error) {
	tx := c.db.Read(ctx)
	ref, err := resolve(tx, ref)
	switch site := readSite(tx); {
	case err != nil || tx.Err != nil:
		return nil, cmp.Or(err, tx.Err)
	case ref.Type == Continuous:
		return nil, refusal.State("%q is continuous; its log has its starts and exits", ref)
	default:
		return c.runs(ctx, ref, cmp.Or(limit, site.history()))
	}
}

func (c *Client) runs(ctx context.Context, ref Ref, limit int) ([]Run, error) {
	page, err := c.jobs.Find(ctx, errand.Filter{Kinds: []string{ref.Kind()}, Limit: limit})
	runs := make([]Run, len(page.Jobs))
	for i, job := range page.Jobs {
		runs[i] = RunOf(job)
	}
	slices.SortFunc(runs, func(a, b Run) int { return b.ID.Compare(a.ID) })
	return runs, err
}
