package cli

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/cmd/errand/internal/serve"
	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/store/sqlitestore"
)

func TestDoctorFindsAHeldWriteLock(t *testing.T) {
	t.Parallel()
	s, err := sqlitestore.Open(t.Context(), filepath.Join(t.TempDir(), "errand.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if isLocked(t.Context(), s) {
		t.Error("an idle file counts as locked")
	}
	tx, err := s.DB().BeginTx(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer tx.Rollback() //nolint:errcheck // it has written nothing
	if !isLocked(t.Context(), s) {
		t.Error("the lock was not found")
	}
}

func TestDoctorFindsATriggerWithNoScript(t *testing.T) {
	t.Chdir(t.TempDir())
	testserver.UnsetAzureVariables(t)
	t.Setenv("AzureWebJobsStorage", "UseDevelopmentStorage=true")
	c := &call{client: errand.NewClient(teststore.Open(t, serve.DefaultStore))}
	if err := errors.Join(
		json.Unmarshal([]byte(`{"Triggers": {"abc": {"Script": "here"}, "def": {"Script": "gone"}}}`), &c.settings),
		errand.Define[string]("script:here").Publish(t.Context(), c.client),
	); err != nil {
		t.Fatal(err)
	}
	findings, err := checkConfig(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	if len(findings) != 1 || findings[0].Status != problem || !strings.Contains(findings[0].Detail, `script "gone"`) {
		t.Errorf("got %+v", findings)
	}
}
