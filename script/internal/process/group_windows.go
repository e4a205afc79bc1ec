package process

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"unicode/utf16"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Keeper starts processes. Windows itself ends them if this program dies, by
// closing their Job Objects.
type Keeper struct{}

// NewKeeper returns a keeper.
func NewKeeper(string) (*Keeper, error) { return &Keeper{}, nil }

// Close releases the keeper, once every Run has returned.
func (*Keeper) Close() {}

type group struct {
	job windows.Handle
	pid uint32
}

var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

func (*Keeper) start(command func() *exec.Cmd) (*group, *exec.Cmd, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, nil, fmt.Errorf("creating a Job Object: %w", err)
	}
	g, cmd := &group{job: job}, command()
	// Suspended, it can start no child before it is in the job.
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED | windows.CREATE_NEW_PROCESS_GROUP}
	if err = quoteForCmd(cmd); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		g.close()
		return nil, nil, err
	}
	g.pid = uint32(cmd.Process.Pid)
	if err := g.adopt(); err != nil {
		err = errors.Join(err, cmd.Process.Kill())
		_ = cmd.Wait()
		g.close()
		return nil, nil, fmt.Errorf("putting the process in a Job Object: %w", err)
	}
	return g, cmd, nil
}

// quoteForCmd rewrites the line of a command that cmd.exe reads, which does not follow the usual quoting.
func quoteForCmd(cmd *exec.Cmd) error {
	if strings.EqualFold(filepath.Base(cmd.Path), "cmd.exe") && len(cmd.Args) == 3 && cmd.Args[1] == "/c" {
		cmd.SysProcAttr.CmdLine = `cmd /d /s /c "` + cmd.Args[2] + `"`
	}
	if !IsBatch(cmd.Path) {
		return nil
	}
	line, err := BatchLine(cmd.Args)
	if err != nil {
		return err
	}
	system, err := windows.GetSystemDirectory()
	cmd.Path, cmd.SysProcAttr.CmdLine = filepath.Join(system, "cmd.exe"), `cmd /d /v:off /s /c "`+line+`"`
	return err
}

func (g *group) adopt() error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err := windows.SetInformationJobObject(g.job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		return err
	}
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE|windows.PROCESS_SUSPEND_RESUME, false, g.pid)
	if err != nil {
		return err
	}
	defer func() { _ = windows.CloseHandle(process) }()
	if err := windows.AssignProcessToJobObject(g.job, process); err != nil {
		return err
	}
	if status, _, _ := resumeProcess.Call(uintptr(process)); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

// terminate sends Ctrl+Break. That needs a console, which package host gives to a service.
func (g *group) terminate() { _ = windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, g.pid) }
func (g *group) kill()      { _ = windows.TerminateJobObject(g.job, 1) }
func (g *group) close()     { _ = windows.CloseHandle(g.job) }

func (g *group) empty() bool {
	var accounting struct { // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
		_      [4]int64
		_, _   uint32
		active uint32
		_      uint32
	}
	err := windows.QueryInformationJobObject(g.job, windows.JobObjectBasicAccountingInformation, uintptr(unsafe.Pointer(&accounting)), uint32(unsafe.Sizeof(accounting)), nil)
	return err != nil || accounting.active == 0
}

func signalOf(*os.ProcessState) string { return "" }

// decodeLegacy reads a line that is not UTF-8 in the console's code page, as cmd,
// PowerShell and .NET programs write it.
func decodeLegacy(line string) string {
	const oemCodePage = 1
	page, err := windows.GetConsoleOutputCP()
	if err != nil {
		page = oemCodePage // A process that we start gets a console of its own, which has this code page.
	}
	wide := make([]uint16, len(line))
	n, err := windows.MultiByteToWideChar(page, 0, unsafe.StringData(line), int32(len(line)), &wide[0], int32(len(wide)))
	if err != nil {
		return strings.ToValidUTF8(line, "\uFFFD")
	}
	return string(utf16.Decode(wide[:n]))
}
