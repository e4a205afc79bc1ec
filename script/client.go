package script

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/script/internal/records"
	"github.com/errand/errand/store"
)

// Client deploys, inspects and controls the scripts of one store. It is safe for
// concurrent use and needs no closing.
type Client struct {
	jobs     *errand.Client
	store    store.Store
	expected string // This is the digest given to IfCurrent.
	actor    string // This is the name given to ActingAs.
}

// NewClient returns a client for the scripts in a job client's store.
func NewClient(jobs *errand.Client) *Client { return &Client{jobs: jobs, store: jobs.Store()} }

// ActingAs returns the same client, acting for someone. A schedule that changes
// through its deploys, rollbacks or changes of settings records that name.
func (c *Client) ActingAs(name string) *Client {
	copied := *c
	copied.actor = name
	return &copied
}

// A definition is a stored script. One that is absent or damaged has no Current.
type definition struct {
	Ref
	Current  *release
	Previous *release   `json:",omitzero"`
	Older    []*release `json:",omitzero"`
	Stopped  bool       `json:",omitzero"`
	// ChangedBy is who deployed Current or rolled back to it. It is stored since any server may be the first to publish the schedule.
	ChangedBy string `json:",omitzero"`
	// Offers has one offer for each watched folder, newest last.
	Offers []offer `json:",omitzero"`
}

// An offer is the content that a watched folder last deployed.
type offer struct{ Folder, Digest string }

func scriptKey(ref Ref) string { return scriptPrefix + ref.key() }

func refOfKey(key string) Ref {
	t, name, _ := strings.Cut(strings.TrimPrefix(key, scriptPrefix), "/")
	return Ref{name, Type(t)}
}

// resolve returns the type and the spelling of an existing script.
func (c *Client) resolve(ctx context.Context, ref Ref) (Ref, error) {
	if checkName(ref.Name) != nil {
		return ref, notFound(ref)
	}
	var found []Ref
	for _, t := range []Type{Triggered, Continuous} {
		if ref.Type != "" && ref.Type != t {
			continue
		}
		def, err := records.LoadOrReset[definition](ctx, c.store, scriptKey(Ref{ref.Name, t}))
		switch {
		case err != nil:
			return ref, err
		case def.Value.Current != nil:
			found = append(found, def.Value.Ref)
		case def.Exists():
			found = append(found, Ref{ref.Name, t})
		}
	}
	if ref.Type == "" || ref.Type == Declared {
		servers, err := c.presences(ctx)
		if err != nil {
			return ref, err
		}
		for _, p := range servers {
			if state, ok := p.Scripts[Ref{ref.Name, Declared}.key()]; ok {
				found = append(found, state.Ref)
				break
			}
		}
	}
	switch len(found) {
	case 0:
		return ref, notFound(ref)
	case 1:
		return found[0], nil
	}
	return ref, invalid("both %q and %q exist; say which type is meant", found[0], found[1])
}

// definition reads a script that has a bundle.
func (c *Client) definition(ctx context.Context, ref Ref) (records.Typed[definition], error) {
	if ref.Type == Declared {
		return records.Typed[definition]{}, badState("%q is declared in a server's config, and changes only there", ref)
	}
	def, err := records.Load[definition](ctx, c.store, scriptKey(ref))
	if err == nil && def.Value.Current == nil {
		err = notFound(ref)
	}
	return def, err
}

// change edits a script's record, and removes the files of the versions that edit has dropped.
func (c *Client) change(ctx context.Context, ref Ref, edit func(*definition) (dropped []*release, err error)) error {
	err := records.UntilSettled(ctx, func() error {
		def, err := c.definition(ctx, ref)
		if err != nil {
			return err
		}
		dropped, err := edit(&def.Value)
		if err != nil {
			return err
		}
		return c.announce(ctx, store.Change{PutRecords: []store.Record{def.Encoded()}, DeletePrefixes: chunksOf(dropped)})
	})
	if err != nil {
		return err
	}
	return c.publish(ctx, ref)
}

// Stop keeps a continuous script stopped on all servers, across deploys and
// restarts. It returns at once; [Client.Get] shows when the processes are gone.
// For any other script it pauses the schedule.
func (c *Client) Stop(ctx context.Context, ref Ref) error {
	return c.setStopped(ctx, ref, true, c.jobs.PauseSchedule)
}

// Start undoes [Client.Stop].
func (c *Client) Start(ctx context.Context, ref Ref) error {
	return c.setStopped(ctx, ref, false, c.jobs.ResumeSchedule)
}

func (c *Client) setStopped(ctx context.Context, ref Ref, stopped bool, onSchedule func(context.Context, string) error) error {
	ref, err := c.resolve(ctx, ref)
	if err != nil {
		return err
	}
	if ref.Type == Continuous {
		return c.change(ctx, ref, func(d *definition) ([]*release, error) {
			d.Stopped = stopped
			return nil, nil
		})
	}
	if err = onSchedule(ctx, ref.Kind()); errors.Is(err, errand.ErrNotFound) {
		return badState("%q has no schedule to start or stop; it is run on demand, and a run can be cancelled", ref)
	}
	return err
}

// Delete removes a script with its versions, schedule, history and logs, and
// stops what is running. Its data folders on the servers stay. It refuses a script
// that a live server would only deploy again from its watched folder.
func (c *Client) Delete(ctx context.Context, ref Ref) error {
	ref, err := c.resolve(ctx, ref)
	if err != nil {
		return err
	}
	if ref.Type == Declared {
		_, err := c.definition(ctx, ref)
		return err
	}
	servers, err := c.presences(ctx)
	if err != nil {
		return err
	}
	for _, p := range servers {
		if state, has := p.Watched[ref.key()]; has && state.Problem == "" {
			return badState("%q is in the watched folder %s, which would bring it back; remove it there", ref, p.Folder)
		}
	}
	err = records.UntilSettled(ctx, func() error {
		def, err := records.LoadOrReset[definition](ctx, c.store, scriptKey(ref))
		if err != nil || !def.Exists() {
			return err
		}
		if err := c.checkCurrent(ref, &def.Value); err != nil {
			return err
		}
		return c.announce(ctx, removal(ref, &def))
	})
	if err != nil || ref.Type == Continuous {
		return err
	}
	err = c.publish(ctx, ref)
	if _, failed := c.owner(ref).DeleteWhere(ctx, errand.Filter{Kinds: []string{ref.Kind()}}); failed != nil {
		err = errors.Join(err, fmt.Errorf("the script is deleted, but not all its runs: %w", failed))
	}
	return err
}

func removal(ref Ref, def *records.Typed[definition]) store.Change {
	return store.Change{DeleteRecords: []store.Record{def.Record}, DeletePrefixes: append(chunksOf(def.Value.releases()), logPrefixOf(ref))}
}
