//go:build !windows

package cli

import "github.com/spf13/cobra"

var errNotWindows = usagef("service is for Windows; for systemd, see deploy/errand.service and docs/deploy.md")

func installService(*cobra.Command, []string) error { return errNotWindows }
func removeService(*cobra.Command, []string) error  { return errNotWindows }
func leaveSystemFolder() error                      { return nil }
func reportUnseen(error)                            {}
