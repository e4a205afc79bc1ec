package lifecycle

import (
	"context"
	"time"

	"github.com/errand/errand/store"
)

// These are for the tests in package lifecycle_test.
const IdempotencyLife, LinePage = idempotencyLife, linePage

func (e *Engine) SetBesideOthers(on bool) { e.besideOthers = on }

// FireRecords is set by the external tests, since its package imports this one.
var FireRecords func(context.Context, *Engine, time.Duration) (store.Time, error)
