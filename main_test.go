package errand_test

import (
	"testing"

	"github.com/errand/errand/internal/dev/testrig"
	"github.com/errand/errand/internal/dev/testserver"
)

func TestMain(m *testing.M) { testserver.RunTests(m, 8) }

var chore = testrig.Chore
