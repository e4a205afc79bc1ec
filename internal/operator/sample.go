package operator

import (
	"context"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/lifecycle"
)

// SampleKind returns the first published kind whose arguments may be {}, if there is one.
func SampleKind(ctx context.Context, client *errand.Client) (string, error) {
	kinds, err := lifecycle.New(client.Store()).Kinds(ctx)
	for _, kind := range kinds {
		if kind.Shape.Check([]byte("{}")) == nil {
			return kind.Name, nil
		}
	}
	return "", err
}
