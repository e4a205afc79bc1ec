//go:build !windows

package serve

import (
	"github.com/spf13/cobra"

	"github.com/errand/errand/cmd/errand/internal/exit"
)

var errNotWindows = exit.Usagef("service is for Windows; for systemd, see deploy/errand.service and docs/deploy.md")

func installService(*cobra.Command, []string) error { return errNotWindows }
func removeService(*cobra.Command, []string) error  { return errNotWindows }
func leaveSystemFolder() error                      { return nil }

// ReportUnseen does nothing, since only a Windows service has no standard error.
func ReportUnseen(error) {}
