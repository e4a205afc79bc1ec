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
		"dotnet Other.dll", "rem dotnet Report.dll", "node Report.dll", "", "dotnet Report.dll\n" + strings.Repeat("\n", 5000) + "del x",
	} {
		for _, name := range []string{"run.cmd", "start.bat"} {
			d := r.deploy(job, withDotnetProgram(files{name: other}))
			r.want(d.Entry, name)
			r.wantIn(fmt.Sprint(d.Warnings), name+" runs only on Windows", `"command"`)
		}
	}
	const selfContained = `{"runtimeOptions": {"includedFrameworks": [{}]}}`
	for _, c := range []struct {
		content files
		want    string
	}{
		{files{"run.cmd": "python run.py --dry-run", "run.py": ""}, "run.cmd"},
		{files{"run.cmd": "python main.py %*", "main.py": "", "run.py": ""}, "main.py"},
		{files{"run.cmd": "other", "run.sh": ""}, "run.sh"},
		{files{"Old.exe": "", "install.ps1": ""}, "Old.exe"},
		{withDotnetProgram(files{"Report": "\x7fELF"}), "Report.dll"},
		{withDotnetProgram(files{"Report.runtimeconfig.json": selfContained}), "Report.exe"},
		{files{"My.App": "\x7fELF", "My.App.dll": "", "My.App.runtimeconfig.json": selfContained, "a.sh": ""}, "My.App"},
	} {
		r.want(r.deploy(job, c.content).Entry, c.want)
	}
}

func TestLauncherThatPassesNoArguments(t *testing.T) {
	need(t, "python3")
	r := serving(t)
	for launcher, want := range map[string]string{"python main.py": "[]", "python main.py %*": "['x']"} {
		r.deploy(job, files{"run.cmd": launcher, "main.py": "import sys; print(sys.argv[1:])"})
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
}

func TestEntryThatFormat1GuessedIsChosenAgain(t *testing.T) {
	r := newRig(t)
	d := r.deploy(job, withDotnetProgram(files{"run.cmd": "dotnet Report.dll --dry-run"}))
	found, err := r.jobs.Store().Records(r.ctx, []string{"script/def/triggered/job"})
	r.check(err)
	var def struct {
		script.Ref
		Current map[string]json.RawMessage
	}
	r.check(json.Unmarshal(found[0].Value, &def))
	def.Current["Entry"], def.Current["Unix"] = []byte(`"Report.dll"`), []byte(`{"File": "Report.dll"}`)
	delete(def.Current, "Rules")
	found[0].Value, err = json.Marshal(def)
	r.check(err)
	r.check(r.jobs.Store().Commit(r.ctx, store.Change{PutRecords: found}))
	r.want(r.info(job).Current.Entry, "Report.dll")

	r.serve(script.Config{})
	info := r.awaitStatus(job, script.Unable)
	r.want(fmt.Sprint(info.Current.Entry, info.Current.Digest, info.Current.Deployed), fmt.Sprint("run.cmd", d.Digest, d.Deployed))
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
