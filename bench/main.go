package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

type options struct {
	stores, only           []string
	runs                   int
	sizes                  []int
	scale, peerScale       float64
	peers, alone           bool
	point                  point // replaces the workloads' own numbers where it is not zero
	seed                   uint64
	profiledChild          int
	cpuProfile, memProfile string
	chart                  string
}

func main() {
	runIfChild()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx, os.Args[1:], os.Stdout, os.Stderr); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	opts, err := parseFlags(args, stderr)
	if err != nil {
		return err
	}
	chosen, err := choose(opts)
	if err != nil {
		return err
	}
	r := newRunner(opts, stderr)
	results := r.measureAll(ctx, chosen)
	r.report(stdout, results)
	return errors.Join(context.Cause(ctx), r.profiles.write(), writeChart(opts.chart, results), shortfall(results))
}

func parseFlags(args []string, stderr io.Writer) (options, error) {
	var o options
	list := func(into *[]string) func(string) error {
		return func(text string) error {
			*into = append(*into, strings.Split(text, ",")...)
			return nil
		}
	}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Func("store", "comma-separated `stores`, by default all: "+storeNames(), list(&o.stores))
	flags.Func("only", "comma-separated groups or `workloads`, by default all:"+workloadNames(), list(&o.only))
	o.sizes = []int{1000, 100_000, 1_000_000}
	flags.Func("sizes", "comma-separated job `counts` of the group scale (default 1000,100000,1000000)", func(text string) error {
		return json.Unmarshal([]byte("["+text+"]"), &o.sizes)
	})
	flags.IntVar(&o.runs, "runs", 3, "runs to take the median of")
	flags.Float64Var(&o.scale, "scale", 1, "factor on job counts and durations")
	flags.Float64Var(&o.peerScale, "peerscale", 1, "further factor on the job count of the peers' drains")
	flags.BoolVar(&o.peers, "peers", true, "run the other libraries")
	flags.BoolVar(&o.alone, "alone", false, "run nothing to compare with: no peer, and no other run of errand")
	flags.IntVar(&o.point.Servers, "servers", 0, "the `number` of servers in every row that names one")
	flags.IntVar(&o.point.Kinds, "kinds", 0, "the `number` of kinds in every row that names one")
	flags.IntVar(&o.point.Queues, "queues", 0, "the `number` of queues in every row that names one")
	flags.Uint64Var(&o.seed, "seed", 1, "seed of the kinds, queues and times of jobs that run in child processes")
	flags.IntVar(&o.profiledChild, "child", 0, "the `index` of the child process to profile, where a workload has any; servers come before producers")
	flags.StringVar(&o.cpuProfile, "cpuprofile", "", "write a CPU profile of errand's timed parts to `file`")
	flags.StringVar(&o.memProfile, "memprofile", "", "write the allocations of errand's timed parts to `file`")
	flags.StringVar(&o.chart, "chart", "", "draw the rates beside the peers' into the SVG `file`")
	switch err := flags.Parse(args); {
	case err != nil:
		return o, err
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; choose workloads with -only", flags.Arg(0))
	case !(o.runs > 0 && o.scale > 0 && o.peerScale > 0):
		return o, errors.New("-runs, -scale and -peerscale must be above 0")
	case min(o.point.Servers, o.point.Kinds, o.point.Queues, o.profiledChild) < 0:
		return o, errors.New("-servers, -kinds, -queues and -child must not be negative")
	case len(o.sizes) == 0 || slices.Min(o.sizes) < 1:
		return o, errors.New("-sizes must be above 0")
	}
	return o, nil
}
