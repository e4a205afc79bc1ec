package process

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"time"
)

const (
	// LingerTime is how long a group may outlast its first process. A tee that the
	// process wrote through, for one, still has output to pass on.
	LingerTime = 5 * time.Second
	// stopLingerTime is how long it may do so during a stop before it is signalled.
	stopLingerTime = time.Second
	// drainTime bounds the wait for output from a process that left the group.
	drainTime = 5 * time.Second
	// deathTime bounds the wait for killed processes, whose parent may never reap them.
	deathTime = time.Second
	// abortTime is how long a process has once it must end in a hurry.
	abortTime = time.Second
	pollEvery = 5 * time.Millisecond
)

// Spec says what to run.
type Spec struct {
	Args []string // The first is the program's path.
	Dir  string
	Env  []string
	// Input is written to standard input, which is then closed. If it is nil,
	// standard input stays open.
	Input []byte
	// Output gets each line, from one goroutine per stream.
	Output func(line string, stderr bool)
	// Started is called once the process exists.
	Started func()

	// Stopping is called when the context ends. The group is asked to end
	// SignalAfter from then, and killed KillAfter from then.
	Stopping               func()
	SignalAfter, KillAfter time.Duration
	// Abort, once closed, cuts those waits down to a second.
	Abort <-chan struct{}
}

// Exit is how a process ended.
type Exit struct {
	Code   int    // It is -1 after a signal.
	Signal string // This names the signal that ended the process, if one did.
	// Stopped says that the context ended while the process ran.
	Stopped bool
	// Abandoned says that it ended by itself, and left processes that had to be killed.
	Abandoned bool
}

func (e Exit) String() string {
	if e.Signal != "" {
		return "signal " + e.Signal
	}
	return fmt.Sprint("exit code ", e.Code)
}

// Run runs a process in a group of its own. When it returns, the group is empty
// and all output has been delivered.
func (k *Keeper) Run(ctx context.Context, spec Spec) (Exit, error) {
	var ours, theirs []*os.File
	defer func() { closeAll(ours); closeAll(theirs) }()
	for i := range 3 {
		r, w, err := os.Pipe()
		if err != nil {
			return Exit{}, err
		}
		if i == 0 {
			r, w = w, r
		}
		ours, theirs = append(ours, r), append(theirs, w)
	}
	g, cmd, err := k.start(func() *exec.Cmd {
		return &exec.Cmd{Path: spec.Args[0], Args: spec.Args, Dir: spec.Dir, Env: spec.Env, Stdin: theirs[0], Stdout: theirs[1], Stderr: theirs[2]}
	})
	if err != nil {
		return Exit{}, err
	}
	closeAll(theirs)
	spec.Started()

	if spec.Input != nil {
		go func() {
			_, _ = ours[0].Write(spec.Input) // A script need not read it.
			_ = ours[0].Close()
		}()
	}
	var readers sync.WaitGroup
	readers.Go(func() { readLines(ours[1], func(line string) { spec.Output(line, false) }) })
	readers.Go(func() { readLines(ours[2], func(line string) { spec.Output(line, true) }) })

	var waitErr error
	var exit Exit
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		waitErr = cmd.Wait()
	}()
	select {
	case <-exited:
		exit.Abandoned = !g.awaitEmpty(LingerTime, spec.Abort)
	case <-ctx.Done():
		exit.Stopped = true
		stop(g, exited, spec)
	}
	g.kill()
	<-exited
	g.awaitEmpty(deathTime, nil)
	g.close()

	defer time.AfterFunc(drainTime, func() { closeAll(ours) }).Stop()
	readers.Wait()
	if cmd.ProcessState == nil {
		return Exit{}, waitErr
	}
	exit.Code, exit.Signal = cmd.ProcessState.ExitCode(), signalOf(cmd.ProcessState)
	return exit, nil
}

// awaitEmpty reports whether the group emptied within the limit, and before abort was closed.
func (g *group) awaitEmpty(limit time.Duration, abort <-chan struct{}) bool {
	for end := time.Now().Add(limit); !g.empty(); {
		select {
		case <-abort:
			return false
		case now := <-time.After(pollEvery):
			if now.After(end) {
				return false
			}
		}
	}
	return true
}

// stop returns when the group is empty or its time is up. The first process may
// be a wrapper, whose children need that time to clean up.
func stop(g *group, exited <-chan struct{}, spec Spec) {
	spec.Stopping()
	terminate := sync.OnceFunc(g.terminate)
	signal, kill := time.After(spec.SignalAfter), time.After(spec.KillAfter)
	var poll, hurry, lingered <-chan time.Time
	for abort := spec.Abort; ; {
		select {
		case <-signal:
			terminate()
		case <-abort:
			abort, hurry, signal = nil, time.After(abortTime), time.After(abortTime/2)
		case <-exited:
			exited, poll, lingered = nil, time.Tick(pollEvery), time.After(stopLingerTime)
		case <-lingered:
			terminate()
		case <-poll:
			if g.empty() {
				return
			}
		case <-hurry:
			return
		case <-kill:
			return
		}
	}
}

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
