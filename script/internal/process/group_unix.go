//go:build unix

package process

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// keeperScript reads the IDs of groups as they start and end. Its input ends when this
// program does, however that happens, and it then kills the groups that are left. The kernel's own
// parent-death signal would reach only a group's first process.
const keeperScript = `trap '' HUP INT TERM
live=' '
while read -r sign group; do
	case $sign in
	+) live="$live$group " ;;
	-) case $live in *" $group "*) live="${live%% $group *} ${live#* $group }" ;; esac ;;
	esac
done
for group in $live; do kill -s KILL -- "-$group"; done
rm -rf -- "$1"`

// Keeper starts processes, and sees to it that they end if this program dies.
type Keeper struct {
	scratch string

	mu     sync.Mutex
	groups map[int]bool
	shell  *exec.Cmd
	input  io.WriteCloser
}

// NewKeeper returns a keeper, which also removes a scratch folder after this program's death.
func NewKeeper(scratch string) (*Keeper, error) {
	k := &Keeper{scratch: scratch, groups: map[int]bool{}}
	if err := k.startShell(); err != nil {
		return nil, fmt.Errorf("starting the shell that ends scripts if errand is killed: %w", err)
	}
	return k, nil
}

func (k *Keeper) startShell() error {
	shell := exec.Command("/bin/sh", "-c", keeperScript, "errand-keeper", k.scratch)
	shell.Env, shell.SysProcAttr = []string{"PATH=" + os.Getenv("PATH")}, &syscall.SysProcAttr{Setsid: true}
	input, err := shell.StdinPipe()
	if err != nil {
		return err
	}
	if err := shell.Start(); err != nil {
		return err
	}
	k.shell, k.input = shell, input
	for id := range k.groups {
		fmt.Fprintln(input, "+", id)
	}
	return nil
}

// Close releases the keeper, once every Run has returned.
func (k *Keeper) Close() {
	_ = k.input.Close()
	_ = k.shell.Wait()
}

func (k *Keeper) notify(sign string, id int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.groups[id] = true
	if sign == "-" {
		delete(k.groups, id)
	}
	if _, err := fmt.Fprintln(k.input, sign, id); err != nil {
		k.Close()
		_ = k.startShell() // Someone has killed the shell. If this fails, the next call tries again.
	}
}

type group struct {
	keeper *Keeper
	id     int
}

func (k *Keeper) start(command func() *exec.Cmd) (*group, *exec.Cmd, error) {
	for tries := 1; ; tries++ {
		cmd := command()
		// It gets a session and not just a group, so that it cannot stall on our terminal.
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		err := cmd.Start()
		if err == nil {
			k.notify("+", cmd.Process.Pid)
			return &group{k, cmd.Process.Pid}, cmd, nil
		}
		// A program just unpacked is busy while another fork holds its descriptor.
		if !errors.Is(err, syscall.ETXTBSY) || tries == 200 {
			return nil, nil, err
		}
		time.Sleep(pollEvery)
	}
}

func (g *group) kill()  { _ = syscall.Kill(-g.id, syscall.SIGKILL) }
func (g *group) close() { g.keeper.notify("-", g.id) }

// empty reports whether the group has no process left. It may be called once the first process has been waited for.
func (g *group) empty() bool {
	// As a container's first process we inherit orphans, and must reap them.
	for pid := 1; pid > 0; {
		pid, _ = syscall.Wait4(-g.id, nil, syscall.WNOHANG, nil)
	}
	return syscall.Kill(-g.id, 0) != nil
}

func signalOf(state *os.ProcessState) string {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return unix.SignalName(status.Signal())
	}
	return ""
}

// decodeLegacy replaces the bytes that are not UTF-8, since Unix does not say what encoding they are in.
func decodeLegacy(line string) string { return strings.ToValidUTF8(line, "\uFFFD") }

// terminate sends SIGTERM to the group, except the processes that pass its output on.
// Without them a script would die of SIGPIPE as it cleans up, and they end when their input does.
func (g *group) terminate() {
	if len(g.outputFilters()) == 0 {
		_ = syscall.Kill(-g.id, syscall.SIGTERM)
		return
	}
	// The group stands still meanwhile, so that no new process misses the signal.
	_ = syscall.Kill(-g.id, syscall.SIGSTOP)
	filters := g.outputFilters()
	for _, pid := range g.processes() {
		if !slices.Contains(filters, pid) {
			_ = syscall.Kill(pid, syscall.SIGTERM)
		}
	}
	_ = syscall.Kill(-g.id, syscall.SIGCONT)
}

// processes lists the group's processes. It finds none on a system without Linux's /proc.
func (g *group) processes() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if id, _ := unix.Getpgid(pid); id == g.id {
			pids = append(pids, pid)
		}
	}
	return pids
}

// outputFilters returns each tee that reads a pipe, and whatever reads the output of the first process or of another filter.
func (g *group) outputFilters() (filters []int) {
	others := slices.DeleteFunc(g.processes(), func(pid int) bool { return pid == g.id })
	outputs := []string{pipeOf(g.id, 1), pipeOf(g.id, 2)}
	for {
		i := slices.IndexFunc(others, func(pid int) bool {
			input := pipeOf(pid, 0)
			return input != "" && (slices.Contains(outputs, input) || isTee(pid))
		})
		if i < 0 {
			return filters
		}
		filters, outputs = append(filters, others[i]), append(outputs, pipeOf(others[i], 1))
		others = slices.Delete(others, i, i+1)
	}
}

// pipeOf returns the name of the pipe that a process has as a descriptor, if it has one.
func pipeOf(pid, descriptor int) string {
	name, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, descriptor))
	if !strings.HasPrefix(name, "pipe:") {
		return ""
	}
	return name
}

func isTee(pid int) bool {
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
	return string(name) == "tee\n"
}
