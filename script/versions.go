package script

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/engine/refusal"
)

const (
	// maxEarlier is how many versions are kept besides the current one.
	maxEarlier = 10
	// maxKeptBytes bounds the packed size of the versions that are older than the previous one.
	maxKeptBytes = 256 << 20
	// shortestDigest is how much of a digest must be given to name a version.
	shortestDigest = 6
)

// releases returns the versions that are kept: the current one, and then those that were current last.
func (d *definition) releases() []*release {
	return slices.DeleteFunc(append([]*release{d.Current, d.Previous}, d.Older...), func(r *release) bool { return r == nil })
}

// switchTo makes r current, and drops the versions that are no longer kept. A disable.job
// counts only when it is added or removed, so that other deploys leave the stopped state alone.
func (d *definition) switchTo(r *release) {
	if was := d.Current != nil && d.Current.Disabled; was != r.Disabled {
		d.Stopped = r.Disabled
	}
	kept := append([]*release{r}, slices.DeleteFunc(d.releases(), func(old *release) bool { return old.Digest == r.Digest })...)
	for tooMany(kept) {
		i := leastMissed(kept)
		kept = slices.Delete(kept, i, i+1)
	}
	d.Current, d.Previous, d.Older = r, nil, nil
	if len(kept) > 1 {
		d.Previous, d.Older = kept[1], kept[2:]
	}
}

// warnOfLostSchedule adds a warning if r has no schedule and replaces a version that had one.
func (r *release) warnOfLostSchedule(was *release) {
	const lost = "this version has no schedule"
	r.Warnings = slices.DeleteFunc(slices.Clone(r.Warnings), func(old string) bool { return strings.HasPrefix(old, lost) })
	if was != nil && was.Settings.Schedule != "" && r.Settings.Schedule == "" {
		r.warn(lost+", so %q no longer fires; to keep it, set it again, or deploy a %s that has it", was.Settings.Schedule, settingsFile)
	}
}

func tooMany(kept []*release) bool {
	// The previous version always stays, so it takes no room if it has the current one's code.
	if len(kept) > 1 && kept[0].code() == kept[1].code() {
		kept = kept[1:]
	}
	var bytes int64
	for _, r := range kept[min(2, len(kept)):] {
		bytes += r.Size
	}
	return len(kept) > 1+maxEarlier || bytes > maxKeptBytes
}

// leastMissed returns the oldest version that differs from a newer one only in its
// settings, or else the oldest. Changes of settings thus never push code out.
func leastMissed(kept []*release) int {
	for i := len(kept) - 1; i > 1; i-- {
		if slices.ContainsFunc(kept[:i], func(newer *release) bool { return newer.code() == kept[i].code() }) {
			return i
		}
	}
	return len(kept) - 1
}

// code identifies a version's files apart from its settings.
func (v *Version) code() string { return cmp.Or(v.Amends, v.Digest) }

func (v *Version) isNamed(digest string) bool {
	return len(digest) >= shortestDigest && strings.HasPrefix(v.Digest, strings.ToLower(digest))
}

// IfCurrent returns the same client, for a change to a script that had this
// version when it was read: a digest, or at least its first six characters. If
// another has become current since, a deploy, rollback, change of settings or
// delete is refused, with an error that matches [errand.ErrState] and names that one.
func (c *Client) IfCurrent(digest string) *Client {
	copied := *c
	copied.expected = cmp.Or(digest, "none")
	return &copied
}

func (c *Client) checkCurrent(ref Ref, d *definition) error {
	switch {
	case c.expected == "":
		return nil
	case d.Current == nil:
		return refusal.State("%q has been deleted since its version was %.12q", ref, c.expected)
	case d.Current.isNamed(c.expected):
		return nil
	}
	how := "was deployed"
	if d.Previous != nil && d.Previous.Deployed.After(d.Current.Deployed) {
		how = "has been rolled back to"
	} else if d.Current.Amends != "" {
		how = "was made by a change of settings"
	}
	return refusal.State("the current version of %q is not %.12s but %.12s, which %s", ref, c.expected, d.Current.Digest, how)
}

// Rollback makes the previous version current, and returns it. The version that
// it replaces becomes the previous one.
func (c *Client) Rollback(ctx context.Context, ref Ref) (Version, error) {
	return c.RollbackTo(ctx, ref, "")
}

// RollbackTo is [Client.Rollback] to any of a script's Earlier versions, named by
// its digest or at least the first six characters of that.
func (c *Client) RollbackTo(ctx context.Context, ref Ref, digest string) (now Version, err error) {
	if ref, err = resolve(c.db.Read(ctx), ref); err != nil {
		return now, err
	}
	err = c.change(ctx, ref, func(d *definition) error {
		if err := c.checkCurrent(ref, d); err != nil {
			return err
		}
		target, err := d.earlier(digest)
		if err != nil {
			return err
		}
		target.warnOfLostSchedule(d.Current)
		now, d.ChangedBy = target.Version, c.actor
		d.switchTo(target)
		return nil
	})
	return now, err
}

// earlier returns the version of a digest, or without one the previous version.
func (d *definition) earlier(digest string) (*release, error) {
	kept := d.releases()
	named := slices.DeleteFunc(slices.Clone(kept), func(r *release) bool { return !r.isNamed(digest) })
	switch {
	case digest == "" && len(kept) > 1:
		return kept[1], nil
	case digest == "":
		return nil, refusal.State("%q has no previous version", d.Ref)
	case len(digest) < shortestDigest || len(named) > 1:
		return nil, refusal.Invalid("%.80q is too short to name a version; give more of its digest", digest)
	case len(named) == 1 && named[0] == d.Current:
		return nil, refusal.State("version %.12s of %q is the current one already", digest, d.Ref)
	case len(named) == 1:
		return named[0], nil
	}
	var digests []string
	for _, r := range kept {
		digests = append(digests, fmt.Sprintf("%.12s", r.Digest))
	}
	return nil, refusal.NotFound("%q has no version %.80q; it has %s", d.Ref, digest, strings.Join(digests, ", "))
}
