package serve

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unsafe"

	"github.com/spf13/cobra"
	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/eventlog"
	"golang.org/x/sys/windows/svc/mgr"

	"github.com/errand/errand/cmd/errand/internal/console"
	"github.com/errand/errand/cmd/errand/internal/exit"
	"github.com/errand/errand/internal/base/wake"
)

const (
	serviceName = "errand"
	// longestStop is a little over what serve may take with its default settings.
	longestStop = 90 * time.Second
)

func connectToServices() (*mgr.Mgr, error) {
	manager, err := mgr.Connect()
	if errors.Is(err, windows.ERROR_ACCESS_DENIED) {
		return nil, errors.New("only an administrator can change services; use an elevated prompt")
	}
	return manager, err
}

func installService(cmd *cobra.Command, _ []string) error {
	if cmd.Flag("config").Changed || cmd.Flag("store").Changed {
		return exit.Usagef(`the service's settings are in %%ProgramData%%\errand\errand.yaml, so install takes neither --config nor --store`)
	}
	manager, err := connectToServices()
	if err != nil {
		return err
	}
	defer func() { _ = manager.Disconnect() }()
	if existing, err := manager.OpenService(serviceName); err == nil {
		_ = existing.Close()
		return exit.Errorf(exit.State, "the service is installed already; to upgrade it, run errand service remove first")
	}
	home, err := secureHome()
	if err != nil {
		return err
	}
	config, err := writeServiceConfig(home)
	if err != nil {
		return err
	}
	program, err := copyToProgramFiles()
	if err != nil {
		return err
	}
	service, err := manager.CreateService(serviceName, program, mgr.Config{
		DisplayName: serviceName, Description: "Runs background jobs and scripts.", StartType: mgr.StartAutomatic, ServiceStartName: `NT SERVICE\` + serviceName,
	}, "serve", "--config", config)
	if err != nil {
		return fmt.Errorf("creating the service: %w", err)
	}
	defer service.Close()
	out := console.New(cmd)
	if err := configureService(service); err != nil {
		out.Notef("Warning: %v", err)
	}
	if err = service.Start(); err == nil {
		err = awaitService(cmd.Context(), service, svc.Running)
	}
	if err != nil {
		return fmt.Errorf("the service is installed but has not started: %w\nSee %s and the Application event log", err, filepath.Join(home, "errand.log"))
	}
	out.Printf("The service %s is running, with the settings in %s", serviceName, config)
	out.Printf("Sign in with the token in %s", filepath.Join(home, "errand.token"))
	return out.Flush()
}

// configureService has Windows restart the service after a failure, and wait for it at a shutdown.
func configureService(service *mgr.Service) error {
	const failuresForgottenAfter = 3600 // seconds
	wait := uint32(longestStop.Milliseconds())
	_ = eventlog.InstallAsEventCreate(serviceName, eventlog.Error) // It may be there from an earlier install, and events are logged either way.
	err := errors.Join(
		service.SetRecoveryActions([]mgr.RecoveryAction{{Type: mgr.ServiceRestart, Delay: 5 * time.Second}}, failuresForgottenAfter),
		service.SetRecoveryActionsOnNonCrashFailures(true),
		windows.ChangeServiceConfig2(service.Handle, windows.SERVICE_CONFIG_PRESHUTDOWN_INFO, (*byte)(unsafe.Pointer(&wait))),
	)
	if err != nil {
		return fmt.Errorf("not all of its settings for restarts and shutdowns were taken: %w", err)
	}
	return nil
}

// writeServiceConfig keeps a file that is there. Its paths are absolute, so that
// commands which are given the file work on the service's store from any folder.
func writeServiceConfig(home string) (file string, err error) {
	const text = `# The config file of the errand service. docs/serve.md has every key.
store: 'HOME\errand.db'
listen: 127.0.0.1:7087
token-file: 'HOME\errand.token'
jobs: 'HOME\jobs'
scripts-dir: 'HOME\errand-scripts'
logging:
  output: none
  file:
    path: 'HOME\errand.log'
`
	file = filepath.Join(home, "errand.yaml")
	if _, err := os.Stat(file); !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	if err := os.MkdirAll(filepath.Join(home, "jobs"), 0o700); err != nil {
		return "", err
	}
	return file, os.WriteFile(file, []byte(strings.NewReplacer("HOME", strings.ReplaceAll(home, "'", "''"), "\n", "\r\n").Replace(text)), 0o600)
}

// copyToProgramFiles puts this program where the service can read it and only administrators can replace it.
func copyToProgramFiles() (string, error) {
	programFiles, err := windows.KnownFolderPath(windows.FOLDERID_ProgramFiles, 0)
	if err != nil {
		return "", err
	}
	self, err := os.Executable()
	target := filepath.Join(programFiles, serviceName, "errand.exe")
	if err != nil || strings.EqualFold(self, target) {
		return target, err
	}
	program, err := os.ReadFile(self)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return "", err
	}
	// The process of a service that was just removed may still hold its file.
	for end := time.Now().Add(10 * time.Second); ; time.Sleep(100 * time.Millisecond) {
		if err := os.WriteFile(target, program, 0o755); !errors.Is(err, windows.ERROR_SHARING_VIOLATION) || time.Now().After(end) {
			return target, err
		}
	}
}

func awaitService(ctx context.Context, service *mgr.Service, state svc.State) error {
	ctx, cancel := context.WithTimeout(ctx, 2*longestStop)
	defer cancel()
	for {
		status, err := service.Query()
		switch {
		case err != nil || status.State == state:
			return err
		case status.State == svc.Stopped:
			return errors.New("it stopped")
		case !wake.Sleep(ctx, 100*time.Millisecond):
			return fmt.Errorf("waiting for the service: %w", ctx.Err())
		}
	}
}

func removeService(cmd *cobra.Command, _ []string) error {
	manager, err := connectToServices()
	if err != nil {
		return err
	}
	defer func() { _ = manager.Disconnect() }()
	service, err := manager.OpenService(serviceName)
	if errors.Is(err, windows.ERROR_SERVICE_DOES_NOT_EXIST) {
		return exit.Errorf(exit.NotFound, "the service is not installed")
	} else if err != nil {
		return err
	}
	defer service.Close()
	if status, err := service.Control(svc.Stop); err != nil && !errors.Is(err, windows.ERROR_SERVICE_NOT_ACTIVE) && status.State != svc.StopPending {
		return fmt.Errorf("stopping the service: %w", err)
	}
	if err := awaitService(cmd.Context(), service, svc.Stopped); err != nil {
		return err
	}
	if err := service.Delete(); err != nil {
		return fmt.Errorf("removing the service: %w", err)
	}
	_ = eventlog.Remove(serviceName) // A service that was made by hand has no such entry.
	out := console.New(cmd)
	out.Printf(`removed the service %s; %%ProgramData%%\errand and %%ProgramFiles%%\errand stay`, serviceName)
	return out.Flush()
}

// ReportUnseen puts an error in the event log if there is no standard error, as in a service.
func ReportUnseen(err error) {
	if _, missing := os.Stderr.Stat(); missing == nil {
		return
	}
	if log, failed := eventlog.Open(serviceName); failed == nil {
		defer log.Close()
		var text strings.Builder
		exit.Report(&text, err)
		_ = log.Error(1, text.String()) // There is nowhere left to report a failure.
	}
}
