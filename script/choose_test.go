//go:build unix

package script_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/script"
	"github.com/errand/errand/store"
)

func withDotnetProgram(more files) files {
	content := files{"Report.dll": "", "Report.exe": "", "Report.runtimeconfig.json": `{"runtimeOptions": {"framework": {}}}`}
	maps.Copy(content, more)
	return content
}

func TestLauncherIsNeverGuessedPast(t *testing.T) {
	r := newRig(t)
	for _, plain := range []string{
		"@echo off\r\n\r\ndotnet Report.dll %*", "Report.exe %*\r\n", "\ufeff@ECHO OFF\nREM start\ncd /d \"%~dp0\"\ndotnet.exe \"%~dp0report.dll\"\nexit /b %errorlevel%",
	} {
		d := r.deploy(job, withDotnetProgram(files{"run.cmd": plain}))
		r.want(fmt.Sprint(d.Entry, d.Warnings), "Report.dll[]")
	}
	for _, other := range []string{
		"dotnet Report.dll --dry-run", "Report.exe --dry-run %*", "set MODE=test\ndotnet Report.dll", "dotnet Report.dll & del x", "dotnet Report.dll>log",
		"%~dp0Report --dry-run", "node Report.dll", "dotnet Report.dll\n" + strings.Repeat("\n", 70_000) + "del x",
	} {
		for _, name := range []string{"run.cmd", "start.bat"} {
			d := r.deploy(job, withDotnetProgram(files{name: other}))
			r.want(d.Entry, name)
			r.wantIn(fmt.Sprint(d.Warnings), name+" runs only on Windows", `"command"`)
		}
	}
	r.wantIn(fmt.Sprint(r.deploy(job, files{"run.cmd": `python sub\main.py --dry-run`, "sub/main.py": ""}).Warnings), "runs only on Windows")
	const selfContained = `{"runtimeOptions": {"includedFrameworks": [{}]}}`
	for _, c := range []struct {
		content files
		want    string
	}{
		{files{"run.cmd": "python run.py --dry-run", "run.py": ""}, "run.cmd"},
		{files{"run.cmd": "python main.py %*", "main.py": "", "run.py": ""}, "main.py"},
		{files{"run.cmd": "other", "run.sh": ""}, "run.sh"},
		{withDotnetProgram(files{"run.cmd": "dotnet Other.dll"}), "run.cmd"},
		{withDotnetProgram(files{"run.cmd": "rem dotnet Report.dll"}), "run.cmd"},
		{files{"run.cmd": "bash run.sh --dry-run", "run.sh": ""}, "run.cmd"},
		{files{"job.cmd": "bash ./job.sh --dry-run", "job.sh": ""}, "job.cmd"},
		{files{"job.cmd": "python %~dpn0.py --dry-run", "job.py": ""}, "job.cmd"},
		{files{"run.cmd": "run.exe --dry-run", "run.exe": "", "run": "\x7fELF"}, "run.cmd"},
		{files{"Report.cmd": "Report.exe --dry-run", "Report.exe": "", "Report": "\x7fELF"}, "Report.cmd"},
		{files{"run.cmd": "Report.exe %*", "Report.exe": "", "Report": "\x7fELF"}, "Report"},
		{withDotnetProgram(files{"Report.runtimeconfig.json": selfContained, "playwright.ps1": ""}), "Report.exe"},
		{withDotnetProgram(files{"Report": "\x7fELF"}), "Report.dll"},
		{withDotnetProgram(files{"Report.runtimeconfig.json": selfContained}), "Report.exe"},
		{files{"My.App": "\x7fELF", "My.App.dll": "", "My.App.runtimeconfig.json": selfContained, "a.sh": ""}, "My.App"},
	} {
		r.want(r.deploy(job, c.content).Entry, c.want)
	}
}

func TestFilesForWindowsDoNotDisplaceTheEntry(t *testing.T) {
	r := newRig(t)
	for _, c := range []struct {
		content files
		want    string
	}{
		{files{"job.sh": "", "cleanup.cmd": "python cleanup.py", "cleanup.py": ""}, "job.sh"},
		{files{"job.sh": "", "start.cmd": "python job.py", "job.py": ""}, "job.sh"},
		{files{"job.sh": "", "job.cmd": "other"}, "job.sh"},
		{files{"job.sh": "", "install.bat": "pip install x\necho Now start job.sh"}, "job.sh"},
		{withDotnetProgram(files{"Report.sh": ""}), "Report.dll"},
		{withDotnetProgram(files{"Report.sh": "", "Report.cmd": "Report.exe %*"}), "Report.dll"},
		{withDotnetProgram(files{"chromedriver.exe": ""}), "Report.dll"},
		{files{"Report.dll": "", "Report.runtimeconfig.json": "{}", "chromedriver.exe": ""}, "Report.dll"},
		{files{"run.exe": "", "run.py": ""}, "run.py"},
		{files{"run.cmd": "py -3 run.py %*", "run.py": ""}, "run.py"},
		{files{"run.cmd": "python3 -u run.py", "run.py": ""}, "run.py"},
		{files{"run.cmd": `D:\home\python364x64\python.exe run.py`, "run.py": ""}, "run.py"},
		{files{"run.cmd": `"C:\Program Files\Git\bin\bash.exe" run.sh %*`, "run.sh": ""}, "run.sh"},
		{files{"run.cmd": `powershell -NoProfile -ExecutionPolicy Bypass -File "%~dp0run.ps1" %*`, "run.ps1": ""}, "run.ps1"},
		{files{"run.cmd": `python sub\main.py %*`, "Sub/Main.py": ""}, "Sub/Main.py"},
		{files{"w/start.cmd": `python "%~dp0sub\main.py"`, "w/sub/main.py": ""}, "w/sub/main.py"},
		{files{"run.cmd": `bin\App.exe`, "bin/App.exe": "", "bin/App.dll": "", "bin/App.runtimeconfig.json": "{}"}, "bin/App.dll"},
		{files{"run.cmd": "java -jar app.jar", "app.jar": ""}, "app.jar"},
	} {
		if got := r.deploy(job, c.content).Entry; got != c.want {
			t.Errorf("%q: got %s, want %s", c.content, got, c.want)
		}
	}
}

func TestLauncherThatPassesNoArguments(t *testing.T) {
	need(t, "python3")
	r := serving(t)
	for launcher, want := range map[string]string{`python sub\main.py`: "[]", `python sub\main.py %*`: "['x']"} {
		r.deploy(job, files{"run.cmd": launcher, "sub/main.py": "import sys; print(sys.argv[1:])"})
		r.want(r.output(job, "x"), want)
	}
}

func TestArgumentsThatNoBatchFileCanTakeAreRefusedAtOnce(t *testing.T) {
	r := newRig(t)
	r.deploy(job, files{"run.cmd": ""})
	for arguments, why := range map[string]string{"\"a\nb\"": "line break", "%PATH%": "%", `a\"b`: `"`, strings.Repeat("a", 9000): "8,000"} {
		_, err := r.Run(r.ctx, job, script.RunOptions{Arguments: arguments})
		r.wantError(err, errand.ErrInvalid, why)
	}

	// With no server on Windows, the batch file is not what starts.
	r.deploy(job, files{"run.cmd": "", "run.sh": `echo "$1"`})
	r.serve(script.Config{})
	r.want(r.output(job, "100%"), "100%")
}

// deployAsFormat1 stores a script as format 1 did, with the entry that was chosen then.
func (r *rig) deployAsFormat1(content files, entry string) script.Deployment {
	d := r.deploy(job, content)
	found, err := r.jobs.Store().Records(r.ctx, []string{"script/def/triggered/job"})
	r.check(err)
	var def struct {
		script.Ref
		Current map[string]json.RawMessage
	}
	r.check(json.Unmarshal(found[0].Value, &def))
	def.Current["Entry"], def.Current["Unix"] = fmt.Appendf(nil, "%q", entry), fmt.Appendf(nil, `{"File": %q}`, entry)
	delete(def.Current, "Rules")
	found[0].Value, err = json.Marshal(def)
	r.check(err)
	r.check(r.jobs.Store().Commit(r.ctx, store.Change{PutRecords: found}))
	r.want(r.info(job).Current.Entry, entry)
	return d
}

func TestUpgradeRunsNoOtherProgram(t *testing.T) {
	r := newRig(t)
	r.deployAsFormat1(files{"run.cmd": "bash main.sh", "main.sh": "echo main", "run": "#!/bin/sh\necho run"}, "run")
	r.serve(script.Config{})
	r.want(r.output(job, ""), "run")
	r.wantIn(fmt.Sprint(r.info(job).Current.Warnings), `"run" still runs`, `will run "main.sh"`)
}

func TestEntryThatFormat1GuessedIsChosenAgain(t *testing.T) {
	r := newRig(t)
	d := r.deployAsFormat1(withDotnetProgram(files{"run.cmd": "dotnet Report.dll --dry-run"}), "Report.dll")
	r.serve(script.Config{})
	info := r.awaitStatus(job, script.Unable)
	r.want(fmt.Sprint(info.Current.Entry, info.Current.Digest, info.Current.Deployed), fmt.Sprint("run.cmd", d.Digest, d.Deployed))
}

func TestServersGiveOneReasonOnce(t *testing.T) {
	r := newRig(t)
	r.serve(script.Config{Name: "a"})
	r.serve(script.Config{Name: "b"})
	r.deploy(job, files{"run.cmd": ""})
	problems := r.awaitStatus(job, script.Unable, script.Unable).Problems
	r.want(fmt.Sprint(len(problems)), "1")
	r.wantIn(problems[0], "no server can run it; on a and b, run.cmd runs only on Windows")
}

func TestProcessIsInTheScriptsZone(t *testing.T) {
	r := newRig(t)
	r.serve(script.Config{Site: script.Site{Zone: "Tokyo Standard Time"}})
	for settings, want := range map[string]string{
		`{}`: "+0900", `{"zone": "India Standard Time"}`: "+0530", `{"env": {"TZ": "UTC"}}`: "+0000",
	} {
		r.deploy(job, files{"run.sh": "date +%z", "settings.job": settings})
		r.want(r.output(job, ""), want)
	}
}

func TestLogsHaveNoColourCodes(t *testing.T) {
	r := serving(t)
	r.deploy(job, files{"run.sh": `printf '\033[31;1mred\033[0m \033[38:5:1mtoo\033[m [0m\n'`})
	r.want(r.output(job, ""), "red too [0m")
}
