package errand_test

import (
	"testing"

	"github.com/errand/errand/internal/dev/testrig"
	"github.com/errand/errand/internal/dev/testserver"
)

func TestMain(m *testing.M) {
	defer testserver.StopShared()
	m.Run()
}

var chore = testrig.Chore
