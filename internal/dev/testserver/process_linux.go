package testserver

import (
	"errors"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"syscall"
)

// serverUser returns the user that servers run as, or nil for the current one.
// PostgreSQL and PgBouncer refuse to run as root.
func serverUser() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.ParseUint(nobody.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(nobody.Gid, 10, 32)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

func giveToServerUser(path string) error {
	owner, err := serverUser()
	if owner == nil || err != nil {
		return err
	}
	return os.Chown(path, int(owner.Uid), int(owner.Gid))
}

// confine makes cmd run unprivileged and receive a signal when this process dies.
func confine(cmd *exec.Cmd, atDeath syscall.Signal) error {
	owner, err := serverUser()
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: owner, Pdeathsig: atDeath, Setpgid: true}
	return err
}

// endChildren ends what a server has left running, such as the process that
// rewrites Redis's file, which would go on writing to its folder.
func endChildren(pid int) { _ = syscall.Kill(-pid, syscall.SIGKILL) }
