package transfer

import (
	"context"
	"strings"

	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// A page is counted in items, which can have a few bytes or a few MiB. So pages
// start small and grow while they stay light.
const (
	smallestPage = 4
	largestPage  = 512
	lightPage    = 2 << 20
	// Any page of records may run into a script's bundle, which is hundreds of a MiB each.
	largestRecordPage = 64
)

func nextPage(size, bytes int) int {
	if bytes > lightPage {
		return max(smallestPage, size*lightPage/bytes)
	}
	return min(2*size, largestPage)
}

// walkJobs passes every job to each, in the order in which ties are claimed.
func walkJobs(ctx context.Context, s store.Store, withArgs bool, each func([]store.Job) error) error {
	var pager txn.Pager
	for q := (store.Page{WithArgs: withArgs, Limit: largestPage}); ; {
		page, cursor, err := pager.Read(ctx, s, txn.Matching("", store.Filter{Order: store.Oldest}), q)
		if err != nil {
			return err
		}
		if err := each(page); err != nil || cursor == "" {
			return err
		}
		q.Cursor = cursor
	}
}

// afterAllKeys is longer than a key can be.
var afterAllKeys = strings.Repeat("\xff", 1025)

// walkRecords passes every record to each, in order of key.
func walkRecords(ctx context.Context, s store.Store, each func([]store.Record) error) error {
	for from, limit := "", smallestPage; ; {
		page, err := s.Scan(ctx, from, afterAllKeys, limit)
		if err != nil || len(page) == 0 {
			return err
		}
		bytes := 0
		for i := range page {
			bytes += len(page[i].Value)
		}
		from, limit = page[len(page)-1].Key+"\x00", min(nextPage(limit, bytes), largestRecordPage)
		if err := each(page); err != nil {
			return err
		}
	}
}
