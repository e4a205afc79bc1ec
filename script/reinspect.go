package script

import (
	"context"
	"errors"
	"fmt"

	"github.com/errand/errand/script/internal/bundle"
	"github.com/errand/errand/script/internal/records"
)

// reinspect applies today's rules to the releases that were stored under earlier
// ones. Their files, digests and times stay. One that fails is left as it was.
func (c *Client) reinspect(ctx context.Context) error {
	defs, err := records.LoadAll[definition](ctx, c.store, scriptPrefix)
	for _, def := range defs {
		for _, old := range def.Value.releases() {
			if old.Rules >= inspectionRules {
				continue
			}
			if failed := c.reinspectRelease(ctx, def.Value.Ref, old); failed != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", def.Value.Ref, failed))
			}
		}
	}
	return err
}

func (c *Client) reinspectRelease(ctx context.Context, ref Ref, old *release) error {
	return c.stored(ctx, old).with(func(b *bundle.Bundle) error {
		found, err := inspect(b, ref.Type)
		if err != nil {
			return err
		}
		found.keepProgramOf(old)
		found.Bundle, found.Size, found.Amends = old.Bundle, old.Size, old.Amends
		found.Digest, found.Deployed, found.Folder = old.Digest, old.Deployed, old.Folder
		return c.change(ctx, ref, func(d *definition) ([]*release, error) {
			for _, r := range d.releases() {
				if r.Bundle == found.Bundle {
					*r = *found
				}
			}
			return nil, nil
		})
	})
}

// keepProgramOf sees to it that an upgrade alone never has a script run another program.
func (r *release) keepProgramOf(old *release) {
	was, now := old.Unix.File, r.Unix.File
	if r.Dir == old.Dir && runsOnUnix(was) && runsOnUnix(now) && programOf(was) != programOf(now) {
		r.Unix, r.Entry = old.Unix, old.Entry
		r.warn(`%q still runs, but the next version will run %q, even after a mere change of settings; set "command" in %s to choose`, was, now, settingsFile)
	}
}
