//go:build unix

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/errand/errand/store"
)

func main() {
	if config := os.Getenv(nodeEnv); config != "" {
		if err := runNode(config, func(s store.Store) store.Store { return s }); err != nil {
			log.Fatal(err)
		}
		return
	}
	var c command
	s, drill, err := parseFlags(os.Args[1:])
	must(&c, err)
	s.Dir, err = os.MkdirTemp("", "errand-faults-")
	must(&c, err)
	fmt.Printf("%s, seed %d; ledgers and logs are in %s, and stay there after a failure\n", s.Store, s.Seed, s.Dir)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	c.Cleanup(stop)

	r := newRig(ctx, &c, s)
	switch drill {
	case "kill":
		fmt.Printf("the last of %d jobs started again %s after the kill\n", drillJobs, show(r.killDrill()))
	case "outage":
		r.outageDrill()
	default:
		r.storm()
	}
	v := check(r.history())
	v.report(os.Stdout)
	if len(v.broken) > 0 {
		timeline, err := os.Create(filepath.Join(s.Dir, "faults.txt"))
		must(&c, err)
		v.timeline(timeline)
		c.Fatalf("promises were broken; the faults are listed in %s", timeline.Name())
	}
	c.cleanUp()
	must(&c, os.RemoveAll(s.Dir))
}

func parseFlags(args []string) (s settings, drill string, err error) {
	flags := flag.NewFlagSet("faults", flag.ExitOnError)
	flags.StringVar(&s.Store, "store", "sqlite", "one of "+strings.Join(storeNames, ", "))
	flags.Uint64Var(&s.Seed, "seed", 1, "picks the jobs and the faults")
	flags.DurationVar(&s.Duration, "duration", time.Minute, "how long the faults go on, or the outage of that drill")
	flags.IntVar(&s.Servers, "servers", usualServers, "how many servers share the store")
	flags.IntVar(&s.Rate, "rate", 1000, "jobs a second")
	flags.DurationVar(&s.Lease, "lease", 4*time.Second, "the servers' lease, by which faults are timed")
	flags.BoolVar(&s.Crowded, "crowded", false, "the machine is busy: count a starved process as a fault, and give clocks a lease of slack")
	flags.StringVar(&drill, "drill", "", "kill or outage: just that fault, under default settings")
	err = flags.Parse(args)
	switch {
	case flags.NArg() > 0:
		err = fmt.Errorf("%q is not a flag", flags.Arg(0))
	case !slices.Contains(storeNames, s.Store):
		err = fmt.Errorf("-store %q is not one of %s", s.Store, strings.Join(storeNames, ", "))
	case !slices.Contains([]string{"", "kill", "outage"}, drill):
		err = fmt.Errorf("-drill %q is neither kill nor outage", drill)
	case s.Duration <= 0 || s.Rate < producers || s.Lease < time.Second:
		err = errors.New("-duration must be positive, -rate at least 2 and -lease at least 1s")
	case drill != "":
		s.Lease = defaultLease
	}
	s.Calm = s.Lease
	return s, drill, err
}

// command is the testserver.TB of a run that is not a test.
type command struct {
	mu       sync.Mutex
	cleanups []func()
}

func (*command) Helper() {}

func (c *command) Cleanup(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cleanups = append(c.cleanups, f)
}

func (c *command) Fatalf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "faults: "+format+"\n", args...)
	c.cleanUp()
	os.Exit(1)
}

func (c *command) Skipf(format string, args ...any) { c.Fatalf(format, args...) }

func (c *command) cleanUp() {
	c.mu.Lock()
	cleanups := c.cleanups
	c.cleanups = nil
	c.mu.Unlock()
	for _, f := range slices.Backward(cleanups) {
		f()
	}
}
