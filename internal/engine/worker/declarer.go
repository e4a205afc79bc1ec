package worker

import (
	"context"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/cluster"
)

// A declarer keeps the store in step with the catalog, when that changes and when
// servers come and go.
type declarer struct {
	*env
	wake wake.Signal

	// The store has this catalog under this identity.
	published   *Catalog
	publishedAs *identity
}

func (d *declarer) run(ctx context.Context) {
	for d.wake.Wait(ctx) {
		if !d.callWithin(ctx, "declaring kinds and schedules", 6*d.patience(), d.declare) && wake.Sleep(ctx, pollEvery) {
			d.wake.Send()
		}
	}
}

func (d *declarer) declare(ctx context.Context) error {
	db, self, catalog := d.engine.DB, d.self.Load(), d.catalog.Load()
	server := d.describe(self, catalog)
	if d.published != catalog || d.publishedAs != self {
		if err := cluster.Publish(ctx, db, catalog.Kinds, server.ID); err != nil {
			return err
		}
		if err := cluster.Register(ctx, db, server, nil); err != nil {
			return err
		}
		d.published, d.publishedAs = catalog, self
	} else if err := cluster.Republish(ctx, db, catalog.Kinds, server); err != nil {
		return err
	}
	if d.Retention != (cluster.Retention{}) {
		if err := cluster.StateRetention(ctx, db, d.Program); err != nil {
			return err
		}
	}
	return d.declaration.Declare(ctx, db, server)
}
