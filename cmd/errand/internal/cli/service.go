package cli

import "github.com/spf13/cobra"

func serviceCommand() *cobra.Command {
	install := &cobra.Command{
		Use:   "install",
		Short: "Install and start the service",
		Long: `Install errand serve as the Windows service "errand", and start it. It needs an elevated prompt.

This program is copied to %ProgramFiles%\errand. The config file, the store, the
token, the log and scripts are in %ProgramData%\errand, which only administrators
and the service can open. The service runs as NT SERVICE\errand, which has no
special rights, starts with Windows, and restarts after a failure.`,
		Args: takes(0, 0),
		RunE: installService,
	}
	remove := &cobra.Command{Use: "remove", Short: "Stop and remove the service; its folders stay", Args: takes(0, 0), RunE: removeService}
	return group("service", "Run errand serve as a Windows service", install, remove)
}
