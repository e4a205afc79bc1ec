package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

// stopPatience is how long a process has to stop before it is killed.
const stopPatience = 30 * time.Second

// A process is the parent's end of a child. The two speak in lines:
//
//  1. The parent sends the child's orders, as JSON.
//  2. The child sets itself up and says "ready".
//  3. The parent says "go".
//  4. The child says "done" once its work has ended or, for a server, begun.
//  5. The parent closes the child's input, and the child stops. So it also does if the parent dies.
type process struct {
	t      *trial
	pid    int
	input  io.Writer
	lines  chan string
	stop   func()     // returns at once
	exited chan error // gets the result of the process, and is then closed
}

// startProcess returns without waiting for "ready". A process that ends unasked ends the trial.
func startProcess[Orders any](t *trial, orders Orders, env, program string, arguments ...string) *process {
	ctx, stop := context.WithCancel(t.ctx)
	t.Cleanup(stop)
	cmd := exec.CommandContext(ctx, program, arguments...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env), os.Stderr
	input, err := cmd.StdinPipe()
	t.must(err)
	output, err := cmd.StdoutPipe()
	t.must(err)
	cmd.Cancel, cmd.WaitDelay = input.Close, stopPatience
	t.must(cmd.Start())

	p := &process{t: t, pid: cmd.Process.Pid, input: input, lines: make(chan string), stop: stop, exited: make(chan error, 1)}
	go func() {
		defer close(p.exited)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			select {
			case p.lines <- lines.Text():
			case <-ctx.Done():
			}
		}
		unasked := ctx.Err() == nil
		if err := cmd.Wait(); unasked || !cmd.ProcessState.Success() {
			err = errors.Join(fmt.Errorf("child process %d ended early or with an error", p.pid), err)
			t.abort(err)
			p.exited <- err
		}
	}()
	t.Cleanup(func() { stopAll(t, p) })
	t.must(json.NewEncoder(input).Encode(orders))
	return p
}

// await waits until each process has said the word.
func await(word string, processes ...*process) {
	for _, p := range processes {
		if line := receive(p.t, p.lines); line != word {
			p.t.Fatalf("child process %d said %q, want %q", p.pid, line, word)
		}
	}
}

// begin sets ready processes to work, and waits until each has said "done".
func begin(processes ...*process) {
	for _, p := range processes {
		_, err := io.WriteString(p.input, "go\n")
		p.t.must(err)
	}
	await("done", processes...)
}

// stopAll stops the processes together, and waits for their ends.
func stopAll(t *trial, processes ...*process) {
	for _, p := range processes {
		p.stop()
	}
	var err error
	for _, p := range processes {
		err = errors.Join(err, <-p.exited)
	}
	t.must(err)
}
