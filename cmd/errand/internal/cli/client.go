package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"os/user"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand/errand"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/anystore"
)

// A call is one run of a command that works on a store.
type call struct {
	*output
	args     []string
	settings *settings
	client   *errand.Client
}

// onStore makes a command of a function that needs an existing store. Its
// context ends at the first SIGINT or SIGTERM, and the process at the second.
func onStore(run func(context.Context, *call) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(ctx, stop)

		err := withStore(ctx, cmd, args, run)
		switch {
		case ctx.Err() == nil:
		case errors.Is(err, store.ErrUnknown):
			return exitf(exitInterrupted, "interrupted, and %w", store.ErrUnknown)
		case errors.Is(err, context.Canceled):
			return exitf(exitInterrupted, "interrupted")
		}
		return err
	}
}

func withStore(ctx context.Context, cmd *cobra.Command, args []string, run func(context.Context, *call) error) error {
	s, err := loadSettings(cmd)
	if err != nil {
		return err
	}
	opened, err := anystore.Open(ctx, s.Store, anystore.MustExist())
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w\nName one with --store or ERRAND_STORE, or create one with errand serve or errand migrate", err)
	} else if err != nil {
		return err
	}
	c := &call{newOutput(cmd), args, s, errand.NewClient(opened).ActingAs(userName())}
	if flag := cmd.Flags().Lookup(ifVersionFlag); flag != nil && flag.Changed {
		c.client = c.client.IfUnchanged(flag.Value.String())
	}
	return errors.Join(run(ctx, c), c.flush(), opened.Close())
}

const ifVersionFlag = "if-version"

// withIfVersion is for a command that changes one job, queue or schedule.
func withIfVersion(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().String(ifVersionFlag, "", "refuse if it no longer has this `VERSION`, as show or --json printed it")
	return cmd
}

// userName is who changes are recorded for. A container's user may have only a number.
func userName() string {
	if current, err := user.Current(); err == nil {
		return cmp.Or(current.Username, current.Uid)
	}
	return "user " + strconv.Itoa(os.Getuid())
}

// now reads the store's clock, which is the one that jobs' times are on.
func (c *call) now(ctx context.Context) (time.Time, error) {
	now, err := c.client.Store().Now(ctx)
	return now.Std(), err
}
