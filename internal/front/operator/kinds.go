package operator

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/base/payload"
	"github.com/errand/errand/internal/engine/cluster"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/internal/engine/txn"
)

// Periods are those over which kinds' attempts are shown. Counting starts at the
// beginning of the hour, or for a month of the day, that lies so far back.
var Periods = map[string]time.Duration{"day": 24 * time.Hour, "month": 29 * 24 * time.Hour}

// KindStats is [errand.Client.KindStats], and also has the published kinds that had no attempts.
func KindStats(ctx context.Context, client *errand.Client, since time.Time) ([]errand.KindStats, error) {
	stats, badStats := client.KindStats(ctx, since)
	published, badKinds := client.Kinds(ctx)
	for _, name := range published {
		stats = append(stats, errand.KindStats{Kind: name})
	}
	slices.SortStableFunc(stats, func(a, b errand.KindStats) int { return cmp.Compare(a.Kind, b.Kind) })
	return slices.CompactFunc(stats, func(a, b errand.KindStats) bool { return a.Kind == b.Kind }), cmp.Or(badStats, badKinds)
}

// Shape returns the shape of a published kind's arguments, which is empty if it takes any.
func Shape(ctx context.Context, client *errand.Client, kind string) (payload.Shape, error) {
	if err := refusal.CheckName("the kind's name", kind); err != nil {
		return nil, err
	}
	published, err := cluster.Kind(ctx, txn.New(client.Store()), kind)
	return published.Shape, err
}

// SampleKind returns the first published kind whose arguments may be {}, if there is one.
// It passes over those that the WebJobs API keeps for itself.
func SampleKind(ctx context.Context, client *errand.Client) (string, error) {
	kinds, err := cluster.Kinds(ctx, txn.New(client.Store()))
	for _, kind := range kinds {
		if kind.Shape.Check([]byte("{}")) == nil && !strings.HasPrefix(kind.Name, "kudu-") {
			return kind.Name, nil
		}
	}
	return "", err
}
