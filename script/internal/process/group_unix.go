//go:build unix

package process

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// watchScript hears of groups as they come and go. Its input ends when we do,
// however that happens, and it then kills those left. The kernel's own
// parent-death signal would reach only a group's first process.
const watchScript = `trap '' HUP INT TERM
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

	mu      sync.Mutex
	groups  map[int]bool
	watcher *exec.Cmd
	news    io.WriteCloser
}

// NewKeeper returns a keeper, which also removes a scratch folder after this program's death.
func NewKeeper(scratch string) (*Keeper, error) {
	k := &Keeper{scratch: scratch, groups: map[int]bool{}}
	if err := k.watch(); err != nil {
		return nil, fmt.Errorf("starting the shell that ends scripts if errand is killed: %w", err)
	}
	return k, nil
}

func (k *Keeper) watch() error {
	watcher := exec.Command("/bin/sh", "-c", watchScript, "errand-keeper", k.scratch)
	watcher.Env, watcher.SysProcAttr = []string{"PATH=" + os.Getenv("PATH")}, &syscall.SysProcAttr{Setsid: true}
	news, err := watcher.StdinPipe()
	if err != nil {
		return err
	}
	if err := watcher.Start(); err != nil {
		return err
	}
	k.watcher, k.news = watcher, news
	for id := range k.groups {
		fmt.Fprintln(news, "+", id)
	}
	return nil
}

// Close releases the keeper, once every Run has returned.
func (k *Keeper) Close() {
	_ = k.news.Close()
	_ = k.watcher.Wait()
}

func (k *Keeper) tell(sign string, id int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.groups[id] = true
	if sign == "-" {
		delete(k.groups, id)
	}
	if _, err := fmt.Fprintln(k.news, sign, id); err != nil {
		k.Close()
		_ = k.watch() // someone killed it; if this fails, the next news tries again
	}
}

type group struct {
	keeper *Keeper
	id     int
}

func (k *Keeper) start(command func() *exec.Cmd) (*group, *exec.Cmd, error) {
	for tries := 1; ; tries++ {
		cmd := command()
		// A session, not just a group, so that a script cannot stall on our terminal.
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		err := cmd.Start()
		if err == nil {
			k.tell("+", cmd.Process.Pid)
			return &group{k, cmd.Process.Pid}, cmd, nil
		}
		// A program just unpacked is busy while another fork holds its descriptor.
		if !errors.Is(err, syscall.ETXTBSY) || tries == 200 {
			return nil, nil, err
		}
		time.Sleep(pollEvery)
	}
}

func (g *group) kill()    { _ = syscall.Kill(-g.id, syscall.SIGKILL) }
func (g *group) release() { g.keeper.tell("-", g.id) }

// empty may be called once the first process has been waited for.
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

// decodeLegacy reads a line that is not UTF-8. Nothing here says what else it may be.
func decodeLegacy(line string) string { return strings.ToValidUTF8(line, "\uFFFD") }
