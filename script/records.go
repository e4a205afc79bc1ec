package script

import (
	"context"

	"github.com/errand/errand/internal/lifecycle"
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
	presencePrefix = lifecycle.ExpiringPrefix + "script/server/"
)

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
