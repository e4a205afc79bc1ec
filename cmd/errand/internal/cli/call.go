package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"os/user"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/cmd/errand/internal/console"
	"github.com/errand/errand/cmd/errand/internal/exit"
	"github.com/errand/errand/cmd/errand/internal/serve"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/anystore"
)

// A call is one run of a command. Its client is nil until the store is open.
type call struct {
	*console.Output
	cmd      *cobra.Command
	args     []string
	settings *serve.Settings
	client   *errand.Client
}

// untilInterrupt returns a context that ends at the first SIGINT or SIGTERM. A second one ends the process.
func untilInterrupt(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// onStore makes a command of a function that needs an existing store.
func onStore(run func(context.Context, *call) error) func(*cobra.Command, []string) error {
	return onSettings(func(c *call) error {
		ctx, stop := untilInterrupt(c.cmd)
		defer stop()
		err := c.withStore(ctx, run)
		switch {
		case ctx.Err() == nil:
		case errors.Is(err, store.ErrUnknown):
			return exit.Errorf(exit.Interrupted, "interrupted, and %w", store.ErrUnknown)
		case errors.Is(err, context.Canceled):
			return exit.Errorf(exit.Interrupted, "interrupted")
		}
		return err
	})
}

// onSettings makes a command of a function that opens no store, or opens it in its own way.
func onSettings(run func(*call) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		settings, err := serve.LoadSettings(cmd)
		if err != nil {
			return err
		}
		c := &call{Output: console.New(cmd), cmd: cmd, args: args, settings: settings}
		return errors.Join(run(c), c.Flush())
	}
}

// withStore opens the store, which must exist, for the time that run takes.
func (c *call) withStore(ctx context.Context, run func(context.Context, *call) error) error {
	opened, err := anystore.Open(ctx, c.settings.Store, anystore.MustExist())
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w\nName one with --store or ERRAND_STORE, or create one with errand serve or errand migrate", err)
	} else if err != nil {
		return err
	}
	c.client = errand.NewClient(opened).ActingAs(userName())
	if version, given := c.ifVersion(); given {
		c.client = c.client.IfUnchanged(version)
	}
	return errors.Join(run(ctx, c), opened.Close())
}

const ifVersionFlag = "if-version"

// withIfVersion adds --if-version to a command that changes one job, queue or schedule.
func withIfVersion(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().String(ifVersionFlag, "", "refuse if it no longer has this `VERSION`, as show or --json printed it")
	return cmd
}

func (c *call) ifVersion() (version string, given bool) {
	version, _ = c.cmd.Flags().GetString(ifVersionFlag) // Most commands have no such flag.
	return version, c.cmd.Flags().Changed(ifVersionFlag)
}

// withYes adds --yes to a command that calls confirm.
func withYes(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolP("yes", "y", false, "do not ask first")
	return cmd
}

// confirm returns nil if --yes was given or someone at a terminal agrees.
func (c *call) confirm(ctx context.Context, consequence string) error {
	if yes, err := c.cmd.Flags().GetBool("yes"); yes || err != nil {
		return err
	}
	if !console.IsTerminal(c.cmd.InOrStdin()) {
		return exit.Usagef("%s; add --yes to go ahead", consequence)
	}
	c.cmd.PrintErrf("%s. Go ahead? [y/N] ", console.Line(consequence))
	answer, err := interruptibly(ctx, func() (string, error) { return bufio.NewReader(c.cmd.InOrStdin()).ReadString('\n') })
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer == "y" || answer == "yes" {
		return nil
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return cmp.Or(err, exit.Errorf(exit.Interrupted, "nothing was changed"))
}

// donef prints that a change was made, unless it failed. It returns the change's error.
func (c *call) donef(err error, format string, args ...any) error {
	if err == nil {
		c.Printf(format, args...)
	}
	return err
}

// userName returns the name that is recorded with changes. A container's user may have only a number.
func userName() string {
	if current, err := user.Current(); err == nil {
		return cmp.Or(current.Username, current.Uid)
	}
	return "user " + strconv.Itoa(os.Getuid())
}

// now reads the store's clock, by which all times of jobs are set.
func (c *call) now(ctx context.Context) (time.Time, error) {
	now, err := c.client.Store().Now(ctx)
	return now.Std(), err
}
