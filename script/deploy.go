package script

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/script/internal/bundle"
	"github.com/errand/errand/script/internal/chunks"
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

var errNoSource = refusal.Invalid("the deploy has no source")

// An origin has the Folder and Amends of a new [Version]. It is zero for an upload.
type origin struct{ folder, amends string }

func (c *Client) deploy(ctx context.Context, ref Ref, source Source, from origin) (d Deployment, err error) {
	if err := checkName(ref.Name); err != nil {
		return d, err
	}
	if ref.Type != Triggered && ref.Type != Continuous {
		return d, refusal.Invalid("a script's type is %q or %q, not %.80q", Triggered, Continuous, ref.Type)
	}
	if source.with == nil {
		return d, errNoSource
	}
	err = source.with(func(b *bundle.Bundle) error {
		r, err := inspect(b, ref.Type)
		if err != nil {
			return refusal.Invalid("%w", err)
		}
		r.Folder, r.Amends = from.folder, from.amends
		return withTempFile(func(packed *os.File) error {
			if r.Digest, err = b.Pack(packed); err != nil {
				return refusal.Invalid("%w", err)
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

// errNotUploaded ends a first try at a deploy that has found that it needs the files.
var errNotUploaded = errors.New("the files are not in the store yet")

// install makes r the current version. It uploads the files only if they are new.
func (c *Client) install(ctx context.Context, ref Ref, r *release, packed io.Reader) (d Deployment, err error) {
	now, err := c.db.Store.Now(ctx)
	if err != nil {
		return d, err
	}
	r.Deployed = now.Std().UTC()
	defer func() { chunks.DropUploads(ctx, c.db, r.Bundle, r.Deployed) }()
	rule := func(tx *txn.Tx, script *definition) (bool, error) {
		if err := c.checkCurrent(ref, script); err != nil {
			return false, err
		}
		// A folder deploys each content only once, so that two folders that differ do not keep replacing each other.
		newOffer := r.Folder != "" && script.noteOffer(offer{r.Folder, r.Digest})
		d.Changed = (r.Folder == "" || newOffer) && (script.Current == nil || script.Current.Digest != r.Digest)
		if d.Changed {
			if r.Bundle == "" {
				return false, errNotUploaded
			}
			mark := tx.Record(keyspace.ScriptUpload + r.Bundle)
			if !mark.Exists {
				return false, refusal.State("the upload took so long that it was removed; try again")
			}
			mark.Delete()
			next := *r // Another try must start from r as it was.
			if r.Amends == "" {
				next.warnOfLostSchedule(script.Current)
			}
			script.Ref, script.ChangedBy = ref, c.actor
			script.switchTo(&next)
		}
		// The same files from elsewhere restart nothing, but their settings have a new owner.
		newOwner := script.Current.Digest == r.Digest && script.Current.Folder != r.Folder
		if newOwner {
			script.Current.Folder = r.Folder
		}
		d.Version = script.Current.Version
		return d.Changed || newOwner || newOffer, nil
	}
	if err = c.edit(ctx, ref, rule); !errors.Is(err, errNotUploaded) {
		return d, err
	}
	r.Bundle = rand.Text()
	if err := chunks.Upload(ctx, c.db, r.Bundle, r.Deployed, packed); err != nil {
		return d, err
	}
	err = c.edit(ctx, ref, rule)
	return d, err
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
