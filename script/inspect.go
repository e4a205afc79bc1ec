package script

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/cron"
	"github.com/errand/errand/script/internal/bundle"
)

const (
	disableFile = "disable.job"
	// maxMended is the size past which a shell script is taken to carry a payload.
	maxMended   = 4 << 20
	maxWarnings = 20
)

// A release is a version with all that servers need to run it.
type release struct {
	Version
	Bundle string // names its chunks
	Size   int64  `json:",omitzero"` // of those together
	// Dir is the script's folder within the bundle, where it starts.
	Dir           string
	SettingsPath  string
	Unix, Windows entry
	Disabled      bool `json:",omitzero"` // it has a disable.job
	// WatchesFile says that its files may name the variable of the shutdown file.
	WatchesFile bool `json:",omitzero"`
	// Rules is the inspectionRules by which all this was found.
	Rules int `json:",omitzero"`
}

// inspectionRules goes up when inspect would find something else in the same
// files. A runner then inspects the stored releases again as it starts.
const inspectionRules = 1

func (r *release) entry() entry {
	if onWindows {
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

// inspect finds a bundle's entry and settings, and mends its shell scripts.
func inspect(b *bundle.Bundle, t Type) (*release, error) {
	r := &release{Dir: ".", Rules: inspectionRules}
	r.Settings.JSON = []byte("{}")
	for {
		files, folders := b.List(r.Dir)
		if err := r.readSettings(b, files, t); err != nil {
			return nil, err
		}
		if len(r.Settings.Command) > 0 {
			if err := r.useCommand(b); err != nil {
				return nil, err
			}
			break
		}
		if r.findEntry(b, files) {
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
	if schedule, err := cron.Parse(cronSpec(r.Settings.Schedule)); err == nil {
		if _, fires := schedule.Next(time.Now()); !fires {
			r.warn("%s: the schedule %q never fires", settingsFile, r.Settings.Schedule)
		}
	}
	err := r.mendScripts(b)
	r.WatchesFile = b.MayMention(shutdownVariable)
	if len(r.Warnings) > maxWarnings {
		r.Warnings = append(r.Warnings[:maxWarnings], fmt.Sprintf("and %d more warnings", len(r.Warnings)-maxWarnings))
	}
	return r, err
}

func (r *release) warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

// readSettings lets the innermost settings.job win over one beside a wrapper folder.
func (r *release) readSettings(b *bundle.Bundle, files []string, t Type) error {
	for _, file := range files {
		switch name := path.Join(r.Dir, file); strings.ToLower(file) {
		case disableFile:
			r.Disabled = t == Continuous
		case settingsFile + ".txt", settingsFile + ".json":
			r.warn("%q is ignored; name it %s", name, settingsFile)
		case settingsFile:
			data, err := b.Read(name, maxSettings+1)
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

func (r *release) useCommand(b *bundle.Bundle) error {
	command := r.Settings.Command
	file := strings.ReplaceAll(command[0], `\`, "/")
	absolute := path.IsAbs(file) || strings.Contains(file, ":")
	switch {
	case !absolute && b.IsFile(path.Join(r.Dir, file)):
		r.Unix = entry{File: path.Clean(file), Args: command[1:]}
	case !absolute && strings.Contains(file, "/"):
		return fmt.Errorf(`%s: "command": the bundle has no file %q`, settingsFile, file)
	default:
		r.Unix = entry{Args: command}
	}
	r.Windows = r.Unix
	return nil
}

func (r *release) findEntry(b *bundle.Bundle, files []string) bool {
	c := newChooser(b, r.Dir, files)
	if len(c.files) == 0 {
		return false
	}
	var guess bool
	r.Windows, r.Unix, guess = c.choose()
	if file := r.Unix.File; guess {
		r.warn(`%q is a guess at what to run; name the entry file run%s, or set "command" in %s`, file, languageOf(file).extension, settingsFile)
	}
	// Files that a server elsewhere could start may make one think that it will.
	hasScript := slices.ContainsFunc(b.Files(), func(file string) bool { return rank(file) > rank(".dll") && !isNative(file) })
	if !onWindows && !runsOnUnix(r.Unix.File) && (hasScript || c.find(runsOnUnix) != "") {
		r.warn("%s", needsWindows(r.Unix.File))
	}
	return true
}

const byteOrderMark = "\ufeff"

func (r *release) mendScripts(b *bundle.Bundle) error {
	for _, name := range b.Files() {
		shell := hasExtension(name, ".sh")
		if !shell && (name != path.Join(r.Dir, r.Unix.File) || !isNative(name)) {
			continue
		}
		data, err := b.Read(name, maxMended+1)
		if err != nil {
			return err
		}
		if mended := unixText(data); len(data) <= maxMended && !bytes.Equal(mended, data) {
			r.warn("%q had Windows line ends or a byte-order mark, which were taken out", name)
			if err := b.Write(name, mended); err != nil {
				return err
			}
		}
	}
	return nil
}

// unixText returns a script as a shell can read it, or as it is if it has a binary payload.
func unixText(data []byte) []byte {
	text := bytes.TrimPrefix(data, []byte(byteOrderMark))
	if slices.ContainsFunc([]string{"\xff\xfe", "\xfe\xff", "\x00\x00\xfe\xff"}, func(mark string) bool { return bytes.HasPrefix(data, []byte(mark)) }) {
		text = decodeText(data)
	}
	switch {
	case bytes.Contains(text, []byte{0}):
		return data
	case !bytes.Contains(text, []byte("\n")):
		return bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
}
