package bundle_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/script/internal/bundle"
)

func TestAFolderThatCannotBeReadIsNamed(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "gone")
	if _, err := bundle.FromFolder(dir); err == nil || !strings.Contains(err.Error(), dir+": ") {
		t.Errorf("got %v", err)
	}
}
