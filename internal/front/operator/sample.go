package operator

import (
	"context"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/lifecycle"
)

// SampleKind returns the first published kind whose arguments may be {}, if there is one.
// It passes over those that the WebJobs API keeps for itself.
func SampleKind(ctx context.Context, client *errand.Client) (string, error) {
	kinds, err := lifecycle.New(client.Store()).Kinds(ctx)
	for _, kind := range kinds {
		if kind.Shape.Check([]byte("{}")) == nil && !strings.HasPrefix(kind.Name, "kudu-") {
			return kind.Name, nil
		}
	}
	return "", err
}
