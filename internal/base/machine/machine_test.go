package machine

import (
	"os"
	"os/exec"
	"testing"
)

func TestOnlyAnEndedProcessOfThisMachineIsGone(t *testing.T) {
	if Space() == "" {
		t.Skip("this system does not name its processes' space")
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^$")
	if err := child.Run(); err != nil {
		t.Fatal(err)
	}
	ended := child.Process.Pid
	for process, want := range map[Process]bool{{Space(), ended}: true, {Space(), os.Getpid()}: false, {"elsewhere", ended}: false, {"", ended}: false} {
		if process.Gone() != want {
			t.Errorf("%+v is gone: %t, want %t", process, !want, want)
		}
	}
}
