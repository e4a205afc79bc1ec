package script

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/errand/errand/cron"
	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/script/internal/bundle"
	"github.com/errand/errand/script/internal/entry"
	"github.com/errand/errand/script/internal/environ"
	"github.com/errand/errand/script/internal/webjobs"
)

const (
	disableFile = "disable.job"
	// maxRepaired is the size past which a shell script is taken to carry a payload.
	maxRepaired = 4 << 20
	maxWarnings = 20
)

// A release is a version with all that servers need to run it.
type release struct {
	Version
	Bundle string // This is the ID in the keys of its chunks.
	Size   int64  `json:",omitzero"` // This is the size of all its chunks.
	// Dir is the script's folder within the bundle, where it starts.
	Dir           string
	SettingsPath  string
	Unix, Windows entry.Entry
	Disabled      bool `json:",omitzero"` // It has a disable.job.
	// WatchesFile says that its files may name the variable of the shutdown file.
	WatchesFile bool `json:",omitzero"`
	// Rules is the value that inspectionRules had when the release was inspected.
	Rules int `json:",omitzero"`

	// stored is the JSON that it was read from. A release moves from member to member of
	// its script's record, so it has to carry its own unknown members with it.
	stored []byte
}

// plainRelease is a release without its JSON methods.
type plainRelease release

func (r *release) MarshalJSON() ([]byte, error) { return codec.Over(r.stored, plainRelease(*r)) }

func (r *release) UnmarshalJSON(data []byte) error {
	r.stored = bytes.Clone(data)
	return json.Unmarshal(data, (*plainRelease)(r))
}

// inspectionRules goes up when inspect would find something else in the same
// files. A runner then inspects the stored releases again as it starts.
const inspectionRules = 1

func (r *release) entry() entry.Entry {
	if environ.OnWindows {
		return r.Windows
	}
	return r.Unix
}

// entryPath returns the file of the bundle that is started here, or else the one that names the command.
func (r *release) entryPath() string {
	if file := r.entry().File; file != "" {
		return path.Join(r.Dir, file)
	}
	return r.SettingsPath
}

// inspect finds a bundle's entry and settings, and repairs its shell scripts.
func inspect(b *bundle.Bundle, t Type) (*release, error) {
	r := &release{Dir: ".", Rules: inspectionRules}
	r.Settings.JSON = []byte("{}")
	for {
		files, folders := b.List(r.Dir)
		if err := r.readSettings(b, files, t); err != nil {
			return nil, err
		}
		if len(r.Settings.Command) > 0 {
			command, err := entry.OfCommand(b, r.Dir, r.Settings.Command)
			if err != nil {
				return nil, err
			}
			r.Windows, r.Unix = command, command
			break
		}
		if windows, unix, warnings := entry.Choose(b, r.Dir, files); windows.File != "" {
			r.Windows, r.Unix, r.Warnings = windows, unix, append(r.Warnings, warnings...)
			break
		}
		if len(folders) != 1 {
			return nil, fmt.Errorf(`%w: add run.sh, run.py, run.js or the like, or a "command" in %s`, ErrNothingToRun, settingsFile)
		}
		r.Dir = path.Join(r.Dir, folders[0])
	}
	if r.SettingsPath == "" {
		r.SettingsPath = path.Join(r.Dir, settingsFile)
	}
	r.Entry = r.Unix.String()
	if r.Unix.File != "" && r.Dir != "." {
		r.Entry = r.Dir + "/" + r.Entry
	}
	if schedule, err := cron.Parse(webjobs.CronSpec(r.Settings.Schedule)); err == nil {
		if _, fires := schedule.Next(time.Now()); !fires {
			r.warn("%s: the schedule %q never fires", settingsFile, r.Settings.Schedule)
		}
	}
	err := r.repairScripts(b)
	r.WatchesFile = b.MayMention(shutdownVariable)
	if len(r.Warnings) > maxWarnings {
		r.Warnings = append(r.Warnings[:maxWarnings], fmt.Sprintf("and %d more warnings", len(r.Warnings)-maxWarnings))
	}
	return r, err
}

func (r *release) warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

// readSettings reads the settings among a folder's files. They replace any that were found in a folder further out.
func (r *release) readSettings(b *bundle.Bundle, files []string, t Type) error {
	for _, file := range files {
		switch name := path.Join(r.Dir, file); strings.ToLower(file) {
		case disableFile:
			r.Disabled = t == Continuous
		case settingsFile + ".txt", settingsFile + ".json":
			r.warn("%q is ignored; name it %s", name, settingsFile)
		case settingsFile:
			data, err := b.Read(name, webjobs.MaxSettings+1)
			if err != nil {
				return err
			}
			if r.SettingsPath != "" {
				r.warn("%q is ignored in favour of %q", r.SettingsPath, name)
			}
			settings, warnings, err := parseSettings(data, t)
			if err != nil {
				return err
			}
			r.Settings, r.SettingsPath, r.Warnings = settings, name, append(r.Warnings, warnings...)
		}
	}
	return nil
}

func (r *release) repairScripts(b *bundle.Bundle) error {
	for _, name := range b.Files() {
		shell := strings.EqualFold(path.Ext(name), ".sh")
		if !shell && (name != path.Join(r.Dir, r.Unix.File) || !entry.IsNative(name)) {
			continue
		}
		data, err := b.Read(name, maxRepaired+1)
		if err != nil {
			return err
		}
		if repaired := bundle.UnixText(data); len(data) <= maxRepaired && !bytes.Equal(repaired, data) {
			r.warn("%q had Windows line ends or a byte-order mark, which were taken out", name)
			if err := b.Write(name, repaired); err != nil {
				return err
			}
		}
	}
	return nil
}

// reinspect applies the current rules to the releases that were stored under earlier
// ones. Their files, digests and times stay. One that fails is left as it was.
func (c *Client) reinspect(ctx context.Context) (err error) {
	tx := c.db.Read(ctx)
	for _, def := range allDefinitions(tx) {
		for _, old := range def.releases() {
			if old.Rules >= inspectionRules {
				continue
			}
			if failed := c.reinspectRelease(ctx, def.Ref, old); failed != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", def.Ref, failed))
			}
		}
	}
	return cmp.Or(tx.Err, err)
}

func (c *Client) reinspectRelease(ctx context.Context, ref Ref, old *release) error {
	return c.stored(ctx, old).with(func(b *bundle.Bundle) error {
		found, err := inspect(b, ref.Type)
		if err != nil {
			return err
		}
		found.keepProgramOf(old)
		found.Bundle, found.Size, found.Amends, found.stored = old.Bundle, old.Size, old.Amends, old.stored
		found.Digest, found.Deployed, found.Folder = old.Digest, old.Deployed, old.Folder
		return c.change(ctx, ref, func(d *definition) error {
			for _, r := range d.releases() {
				if r.Bundle == found.Bundle {
					*r = *found
				}
			}
			return nil
		})
	})
}

// keepProgramOf keeps the old entry if the new rules chose another program, since upgrading errand must not change what runs.
func (r *release) keepProgramOf(old *release) {
	was, now := old.Unix.File, r.Unix.File
	if r.Dir == old.Dir && entry.RunsOnUnix(was) && entry.RunsOnUnix(now) && entry.ProgramOf(was) != entry.ProgramOf(now) {
		r.Unix, r.Entry = old.Unix, old.Entry
		r.warn(`%q still runs, but the next version will run %q, even after a mere change of settings; set "command" in %s to choose`, was, now, settingsFile)
	}
}
