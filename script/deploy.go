package script

import (
	"context"
	"io"
	"os"
	"slices"

	"github.com/errand/errand/script/internal/bundle"
	"github.com/errand/errand/script/internal/records"
	"github.com/errand/errand/store"
)

// maxOffers bounds how many watched folders a script remembers.
const maxOffers = 64

// Deployment is the result of a deploy.
type Deployment struct {
	Version
	// Changed is false if that content was already current, and nothing restarts.
	Changed bool
}

// Deploy checks the files and then makes them the script's current version, all
// at once. A run under way keeps its version, and a continuous script restarts.
// If the files are refused, the error says why and nothing has changed.
func (c *Client) Deploy(ctx context.Context, ref Ref, source Source) (Deployment, error) {
	return c.deploy(ctx, ref, source, origin{})
}

var errNoSource = invalid("the deploy has no source")

// An origin has the Folder and Amends of a new [Version]. It is zero for an upload.
type origin struct{ folder, amends string }

func (c *Client) deploy(ctx context.Context, ref Ref, source Source, from origin) (d Deployment, err error) {
	if err := checkName(ref.Name); err != nil {
		return d, err
	}
	if ref.Type != Triggered && ref.Type != Continuous {
		return d, invalid("a script's type is %q or %q, not %.80q", Triggered, Continuous, ref.Type)
	}
	if source.with == nil {
		return d, errNoSource
	}
	err = source.with(func(b *bundle.Bundle) error {
		r, err := inspect(b, ref.Type)
		if err != nil {
			return invalid("%w", err)
		}
		r.Folder, r.Amends = from.folder, from.amends
		return withTempFile(func(packed *os.File) error {
			if r.Digest, err = b.Pack(packed); err != nil {
				return invalid("%w", err)
			}
			if r.Size, err = packed.Seek(0, io.SeekCurrent); err != nil {
				return err
			}
			d, err = c.install(ctx, ref, r, io.NewSectionReader(packed, 0, r.Size))
			return err
		})
	})
	if err != nil {
		return Deployment{}, err
	}
	return d, c.publish(ctx, ref)
}

func (c *Client) install(ctx context.Context, ref Ref, r *release, packed io.Reader) (d Deployment, err error) {
	now, err := c.store.Now(ctx)
	if err != nil {
		return d, err
	}
	r.Deployed = now.Std().UTC()
	defer func() { c.dropUploads(ctx, r.Bundle, r.Deployed) }()
	err = records.UntilSettled(ctx, func() error {
		def, err := records.LoadOrReset[definition](ctx, c.store, scriptKey(ref))
		if err != nil {
			return err
		}
		script, change := &def.Value, store.Change{}
		if err := c.checkCurrent(ref, script); err != nil {
			return err
		}
		// A folder has its say once for each content, so two that differ do not take turns.
		news := r.Folder == "" || script.noteOffer(offer{r.Folder, r.Digest})
		d.Changed = news && (script.Current == nil || script.Current.Digest != r.Digest)
		if d.Changed {
			if change, err = c.claimUpload(ctx, r, packed); err != nil {
				return err
			}
			script.Ref = ref
			next := *r // A retry starts from r as it was.
			if r.Amends == "" {
				next.warnOfLostSchedule(script.Current)
			}
			script.ChangedBy = c.actor
			change.DeletePrefixes = chunksOf(script.switchTo(&next))
		}
		// The same files from elsewhere restart nothing, but their settings have a new owner.
		newOwner := script.Current.Digest == r.Digest && script.Current.Folder != r.Folder
		if newOwner {
			script.Current.Folder = r.Folder
		}
		d.Version = script.Current.Version
		if !d.Changed && !newOwner && (r.Folder == "" || !news) {
			return nil
		}
		change.PutRecords = []store.Record{def.Encoded()}
		return c.announce(ctx, change)
	})
	return d, err
}

// claimUpload uploads r if need be, and returns the change that saves it from being swept.
func (c *Client) claimUpload(ctx context.Context, r *release, packed io.Reader) (change store.Change, err error) {
	if r.Bundle == "" {
		if r.Bundle, err = c.upload(ctx, packed, r.Deployed); err != nil {
			return change, err
		}
	}
	change.DeleteRecords, err = c.store.Records(ctx, []string{uploadPrefix + r.Bundle})
	if err == nil && change.DeleteRecords[0].Version == 0 {
		err = badState("the upload took so long that it was removed; try again")
	}
	return change, err
}

// noteOffer reports whether the offer is new.
func (d *definition) noteOffer(o offer) bool {
	if slices.Contains(d.Offers, o) && d.Current != nil {
		return false
	}
	d.dropOffer(o.Folder)
	d.Offers = append(d.Offers[max(0, len(d.Offers)-maxOffers+1):], o)
	return true
}

// dropOffer reports whether the folder had made one.
func (d *definition) dropOffer(folder string) bool {
	before := len(d.Offers)
	d.Offers = slices.DeleteFunc(d.Offers, func(o offer) bool { return o.Folder == folder })
	return len(d.Offers) < before
}
