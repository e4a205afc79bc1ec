package script

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/cron"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/script/internal/bundle"
	"github.com/errand/errand/script/internal/webjobs"
)

// SettingsChange is a change to some keys of a settings.job. A nil field leaves its
// key alone, and one that points to a zero value removes it.
type SettingsChange struct {
	// Schedule is as in the file, where six fields without a prefix are Azure's dialect.
	Schedule, Zone *string
	Overlap        *errand.Overlap
	Missed         *errand.Missed
	Singleton      *bool
}

// ChangeSettings deploys the current version again with a change to its settings.job,
// whose other keys and comments stay. It is how a script's schedule is edited. Like
// [Client.SetSettings], it refuses a version that came from a watched folder.
func (c *Client) ChangeSettings(ctx context.Context, ref Ref, change SettingsChange) (Deployment, error) {
	ref, err := resolve(c.db.Read(ctx), ref)
	if err != nil {
		return Deployment{}, err
	}
	if err := change.check(ref.Type); err != nil {
		return Deployment{}, err
	}
	return c.amendSettings(ctx, ref, change.applyTo)
}

// SetSettings deploys the current version again with another settings.job. It
// refuses a version that came from a watched folder, whose own file decides.
func (c *Client) SetSettings(ctx context.Context, ref Ref, settings []byte) (Deployment, error) {
	return c.amendSettings(ctx, ref, func([]byte) ([]byte, error) { return settings, nil })
}

// Overlay deploys the current version again with the source's files laid over it.
func (c *Client) Overlay(ctx context.Context, ref Ref, source Source) (d Deployment, err error) {
	if source.with == nil {
		return d, errNoSource
	}
	err = source.with(func(top *bundle.Bundle) error {
		ref, current, err := c.current(ctx, ref)
		if err != nil {
			return err
		}
		overlaid := c.stored(ctx, current).edited(func(b *bundle.Bundle) error { return b.Overlay(top) })
		d, err = c.IfCurrent(current.Digest).deploy(ctx, ref, overlaid, origin{})
		return err
	})
	return d, err
}

// current returns a script's resolved name and its current version.
func (c *Client) current(ctx context.Context, ref Ref) (Ref, *release, error) {
	tx := c.db.Read(ctx)
	ref, err := resolve(tx, ref)
	if err != nil {
		return ref, nil, err
	}
	def, err := deployed(tx, ref)
	if err != nil {
		return ref, nil, err
	}
	return ref, def.Current, c.checkCurrent(ref, def)
}

func (c *Client) amendSettings(ctx context.Context, ref Ref, edit func(file []byte) ([]byte, error)) (Deployment, error) {
	ref, current, err := c.current(ctx, ref)
	if err != nil {
		return Deployment{}, err
	}
	if current.Folder != "" {
		return Deployment{}, refusal.State("the settings of %q belong to the watched folder %s; change its %s there, or upload the script if no server watches that any more", ref, current.Folder, settingsFile)
	}
	amended := c.stored(ctx, current).edited(func(b *bundle.Bundle) (err error) {
		var before []byte
		if b.IsFile(current.SettingsPath) {
			if before, err = b.Read(current.SettingsPath, webjobs.MaxSettings); err != nil {
				return err
			}
		}
		after, err := edit(before)
		if err != nil || bytes.Equal(before, after) {
			return err
		}
		return b.Write(current.SettingsPath, after)
	})
	return c.IfCurrent(current.Digest).deploy(ctx, ref, amended, origin{amends: current.code()})
}

func (s SettingsChange) check(t Type) error {
	switch {
	case s.Singleton != nil && t == Triggered:
		return refusal.Invalid("only a continuous script has a scale")
	case (s.Schedule != nil || s.Overlap != nil || s.Missed != nil) && t == Continuous:
		return refusal.Invalid("only a triggered script has a schedule")
	}
	return nil
}

// applyTo returns the same bytes if the change leaves their meaning as it is.
func (s SettingsChange) applyTo(file []byte) ([]byte, error) {
	return webjobs.EditSettings(file, webjobs.Set("schedule", s.Schedule), webjobs.Set("zone", s.Zone),
		webjobs.Set("overlap", s.Overlap), webjobs.Set("missed", s.Missed), webjobs.Set("is_singleton", s.Singleton))
}

// DeployOptions give a settings.job to files that have none, such as a lone script.
type DeployOptions struct {
	// KeepSettings starts from the settings of the current version, if there is one.
	KeepSettings bool
	// Change is made to those. A schedule that it gives keeps the current version's
	// zone and policies, unless it gives them too.
	Change SettingsChange
}

// DeployWith is [Client.Deploy] with options. Files that have a settings.job keep it, and take no Change.
func (c *Client) DeployWith(ctx context.Context, ref Ref, source Source, options DeployOptions) (Deployment, error) {
	if options == (DeployOptions{}) || source.with == nil {
		return c.Deploy(ctx, ref, source)
	}
	change, settings := options.Change, []byte(nil)
	if err := change.check(ref.Type); err != nil {
		return Deployment{}, err
	}
	switch _, current, err := c.current(ctx, ref); {
	case errors.Is(err, errand.ErrNotFound):
	case err != nil:
		return Deployment{}, err
	case options.KeepSettings:
		c, settings = c.IfCurrent(current.Digest), current.Settings.JSON
	case change.Schedule != nil && *change.Schedule != "":
		c, change = c.IfCurrent(current.Digest), change.keepingTimingOf(&current.Settings)
	}
	return c.Deploy(ctx, ref, source.edited(func(b *bundle.Bundle) error {
		hasOwn := slices.ContainsFunc(b.Files(), func(name string) bool { return strings.EqualFold(path.Base(name), settingsFile) })
		if hasOwn && change != (SettingsChange{}) {
			return errors.New("the files have a settings.job of their own; make the change there")
		}
		file, err := change.applyTo(settings)
		if err != nil || hasOwn || len(file) == 0 || string(file) == "{}" {
			return err
		}
		return b.Write(settingsFile, file)
	}))
}

func (s SettingsChange) keepingTimingOf(old *Settings) SettingsChange {
	s.Zone, s.Overlap, s.Missed = cmp.Or(s.Zone, &old.Zone), cmp.Or(s.Overlap, &old.Overlap), cmp.Or(s.Missed, &old.Missed)
	return s
}

// ScheduleOwner returns the script whose settings decide the schedule of a name, or nil.
// [errand.Client.SetSchedule] refuses such a schedule; [Client.ChangeSettings] changes it.
func (c *Client) ScheduleOwner(ctx context.Context, name string) (*Info, error) {
	ref, isKind := RefOfKind(name)
	if !isKind || ref.Type != Triggered {
		return nil, nil
	}
	info, err := c.Get(ctx, ref)
	if err != nil || info.Current == nil {
		return nil, ifFound(err)
	}
	return &info, nil
}

// CheckSchedule refuses a change to a script's schedule that no longer has the
// Version that was read, as [errand.Client.IfUnchanged] does for other schedules.
func (i *Info) CheckSchedule(version string) error {
	switch s := i.Schedule; {
	case s == nil:
		return refusal.State("%q no longer has a schedule", i.Ref)
	case s.Version != version:
		return refusal.State("the schedule of %q has been set, paused, resumed or triggered meanwhile; it is now %q", i.Ref, i.Current.Settings.Schedule)
	}
	return nil
}

// ScheduleSetting returns the text that means in a settings.job what spec means in an [errand.Schedule].
func ScheduleSetting(spec string) (string, error) {
	if _, err := cron.Parse(spec); err != nil {
		return "", refusal.Invalid("%w", err)
	}
	return webjobs.ScheduleOf(spec), nil
}
