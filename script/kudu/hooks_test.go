package kudu

import (
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/memstore"
)

func TestRewrittenHooksKeepUnknownMembers(t *testing.T) {
	ctx, s := t.Context(), memstore.New()
	defer s.Close()
	stored := `{"Later":"list","LastID":2,"Hooks":[{"Hook":{"id":"1"},"Later":"first"},{"Hook":{"id":"2","later":"second"}}]}`
	if err := s.Commit(ctx, store.Change{PutRecords: []store.Record{{Key: keyspace.KuduHooks, Value: []byte(stored)}}}); err != nil {
		t.Fatal(err)
	}
	if err := newHooks(errand.NewClient(s)).delete(ctx, "1"); err != nil {
		t.Fatal(err)
	}
	found, err := s.Records(ctx, []string{keyspace.KuduHooks})
	if err != nil {
		t.Fatal(err)
	}
	got := string(found[0].Value)
	if !strings.Contains(got, `"Later":"list"`) || !strings.Contains(got, `"later":"second"`) || strings.Contains(got, "first") {
		t.Errorf("after the first hook is deleted, the record is %s", got)
	}
}
