package script

import (
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/script/internal/bundle"
)

// Some refusals also match one of these.
var (
	// ErrNothingToRun means that a bundle has no entry file.
	ErrNothingToRun = errors.New("no runnable script file was found")
	// ErrBrokenArchive means that a zip cannot be read at all.
	ErrBrokenArchive = bundle.ErrBroken
	// ErrBusy means that a run is already under way; see [RunOptions].
	ErrBusy = errors.New("it is already running")
	// ErrAllStopped means that the servers were started with WEBJOBS_STOPPED.
	ErrAllStopped = errors.New("all scripts are stopped by WEBJOBS_STOPPED")
)

// Type says when a script runs.
type Type string

// The types.
const (
	Triggered  Type = "triggered"  // on demand or on a schedule, one run at a time
	Continuous Type = "continuous" // always, and again after each exit
	Declared   Type = "command"    // a [Command], which has no bundle
)

// Ref names a script. Case does not matter, and each type has its own names.
// Except for a deploy, Type may be empty while only one script has the name.
type Ref struct {
	Name string
	Type Type
}

func (r Ref) String() string { return strings.TrimPrefix(string(r.Type)+"/"+r.Name, "/") }

// Kind returns the kind of the jobs that are runs of a triggered script or a
// command, which is also the name of its schedule.
func (r Ref) Kind() string {
	if r.Type == Declared {
		return "command:" + strings.ToLower(r.Name)
	}
	return "script:" + strings.ToLower(r.Name)
}

// RefOfKind undoes [Ref.Kind], and reports whether the kind is a script's or a command's.
func RefOfKind(kind string) (Ref, bool) {
	_, name, _ := strings.Cut(kind, ":")
	for _, t := range []Type{Triggered, Declared} {
		if ref := (Ref{name, t}); ref.Kind() == kind {
			return ref, true
		}
	}
	return Ref{}, false
}

func (r Ref) key() string { return strings.ToLower(r.String()) }

// A name must be safe as a folder's on every system.
var validName = regexp.MustCompile(`^[\pL\pN_](?:[\pL\pN\pM_.,+@() -]*[\pL\pN\pM_)-])?$`)

const maxName = 100

func checkName(name string) error {
	if len(name) > maxName || !validName.MatchString(name) {
		return refusal.Invalid("%.120q cannot name a script: use up to %d bytes of letters, digits, spaces and -_.,+@(), beginning with a letter or a digit and not ending in a dot or a space", name, maxName)
	}
	return nil
}

// Version is one deployed content of a script.
type Version struct {
	// Digest is the SHA-256 of the files' names, contents and execute bits.
	Digest   string
	Deployed time.Time
	// Folder names the watched folder that it came from, if it did.
	Folder string `json:",omitzero"`
	// Amends is set if it was made by a change of settings. It is the digest of
	// the version that brought its other files.
	Amends string `json:",omitzero"`
	// Entry is what is run, from the top of the bundle. A server on Windows may choose otherwise.
	Entry    string
	Settings Settings
	// Warnings tell of guesses, repairs and ignored settings.
	Warnings []string `json:",omitzero"`
}

func notFound(ref Ref) error { return refusal.NotFound("there is no script %q", ref) }
