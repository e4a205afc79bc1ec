package script

import (
	"context"

	"github.com/errand/errand/internal/base/wake"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/store"
)

const (
	scriptPrefix = "script/def/"
	bundlePrefix = "script/bundle/"
	uploadPrefix = "script/upload/" // bundles that no script has yet
	logPrefix    = "script/log/"
	siteKey      = "script/site"
	// revisionKey is rewritten with every script and the site, so that a server polls one record.
	revisionKey    = "script/revision"
	presencePrefix = keyspace.ScriptServer
	// kindPrefix is the engine's, where [errand.Kind.Publish] writes.
	kindPrefix = "kind/"
)

// A patientStore waits out an outage when it reads records, so that one does not
// spend a run's only attempt before its process has started.
type patientStore struct{ store.Store }

func (s patientStore) Records(ctx context.Context, keys []string) ([]store.Record, error) {
	for {
		limited, cancel := context.WithTimeout(ctx, storePatience)
		found, err := s.Store.Records(limited, keys)
		cancel()
		if err == nil || !wake.Sleep(ctx, pollEvery) {
			return found, err
		}
	}
}

// announce commits a change to a script or the site, and has servers look.
func (c *Client) announce(ctx context.Context, change store.Change) error {
	revision, err := c.store.Records(ctx, []string{revisionKey})
	if err != nil {
		return err
	}
	change.PutRecords = append(change.PutRecords, revision...)
	if err := c.store.Commit(ctx, change); err != nil {
		return err
	}
	c.store.Notify(store.Hint{Topic: store.Control})
	return nil
}
