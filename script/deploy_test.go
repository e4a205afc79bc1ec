//go:build unix

package script_test

import (
	"archive/zip"
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/script"
	"github.com/errand/errand/store"
)

func TestEntryFile(t *testing.T) {
	r := newRig(t)
	const elf = "\x7fELF\x00"
	for _, c := range []struct {
		names, want string
		guess       bool
	}{
		{"a.cmd run.js", "run.js", false},
		{"run.js run.php RUN.PY", "RUN.PY", false},
		{"run.cmd run.ps1 run.sh run.py", "run.sh", false},
		{"run.cmd helper.py", "run.cmd", false},
		{"z.cmd a.exe", "z.cmd", true},
		{"b.py A.py a.js", "A.py", true},
		{"main.py notes.txt", "main.py", false},
		{"createdump.exe worker.exe", "worker.exe", false},
		{"createdump.exe App.exe App.dll Lib.dll App.runtimeconfig.json", "App.dll", false},
		{"run.cmd App.dll App.runtimeconfig.json", "run.cmd", false},
		{"createdump My.App My.App.dll libclr.so My.App.runtimeconfig.json", "My.App.dll", false},
		{"app.jar", "app.jar", false},
		{"Main.java", "Main.java", false},
		{"worker libx.so.1", "worker", false},
		{"a/b/run.sh __MACOSX/a/._b .DS_Store a/Thumbs.db", "a/b/run.sh", false},
		{"wrapper/run.sh README.txt", "wrapper/run.sh", false},
		{`wrapper\ wrapper\run.sh wrapper\lib\x.sh`, "wrapper/run.sh", false},
	} {
		content := files{}
		for name := range strings.FieldsSeq(c.names) {
			content[name] = elf
			if strings.HasSuffix(name, ".txt") || strings.HasSuffix(name, ".json") || strings.HasSuffix(name, `\`) {
				content[name] = ""
			}
		}
		d := r.deploy(job, content)
		if guess := strings.Contains(fmt.Sprint(d.Warnings), "guess"); d.Entry != c.want || guess != c.guess {
			t.Errorf("%s: got %s with %q, want %s, guess %t", c.names, d.Entry, d.Warnings, c.want, c.guess)
		}
	}
}

func TestRefusedDeployChangesNothing(t *testing.T) {
	r := serving(t)
	good := r.deploy(job, files{"run.sh": "echo good"})
	r.output(job, "")
	before := r.keys("script/")

	with := func(name, content string) script.Source { return r.zip(files{"run.sh": "echo bad", name: content}) }
	settings := func(text string) script.Source { return with("settings.job", text) }
	raw := func(count int, header zip.FileHeader, content string) script.Source {
		var packed bytes.Buffer
		w := zip.NewWriter(&packed)
		for i := range count {
			h := header
			h.Name = fmt.Sprint(i, ".py")
			file, err := w.CreateRaw(&h)
			r.check(err)
			fmt.Fprint(file, content)
		}
		r.check(w.Close())
		return script.FromZip(&packed)
	}
	linkOut := t.TempDir()
	r.write(linkOut, files{"run.sh": ""})
	r.check(os.Symlink(r.tmp, filepath.Join(linkOut, "out")))

	for _, c := range []struct {
		source script.Source
		why    string
	}{
		{with("../x", ""), "outside"},
		{with(`a\..\..\x`, ""), "outside"},
		{with("/x", ""), "outside"},
		{with(`C:\x`, ""), "outside"},
		{with("link", "-> ../x"), "outside"},
		{with("link", "-> "+r.tmp), "outside"},
		{r.zip(files{"run.sh": "", "a": "-> .", "b": "-> a/.."}), "outside"},
		{r.zip(files{"run.sh": "", "a": "-> b", "b": "-> a"}), "circle"},
		{r.zip(files{"run.sh": "", "a": "-> .", "a/x": ""}), "used twice"},
		{with("./run.sh", ""), "used twice"},
		{script.FromPath(linkOut), "outside"},
		{script.FromPath(filepath.Join(r.tmp, "absent")), "no such file"},
		{script.FromZip(strings.NewReader("PK\x03\x04 and no more")), "broken"},
		{raw(1, zip.FileHeader{UncompressedSize64: 513 << 20}, ""), "512 MiB"},
		{raw(2, zip.FileHeader{UncompressedSize64: 1 << 63}, ""), "512 MiB"},
		{raw(100_001, zip.FileHeader{}, ""), "100000 files"},
		{raw(1, zip.FileHeader{UncompressedSize64: 1, CompressedSize64: 9}, "much more"), "0.py"},
		{raw(1, zip.FileHeader{UncompressedSize64: 1, CompressedSize64: 1, CRC32: 1}, "x"), "checksum"},
		{raw(1, zip.FileHeader{Flags: 1}, ""), "password"},
		{r.zip(files{"notes.txt": ""}), "no runnable"},
		{r.zip(files{"a/run.sh": "", "b/run.sh": ""}), "no runnable"},
		{r.zip(nil), "no runnable"},
		{settings("{\n  \"schedule\" 1}"), "line 2, column 14"},
		{settings("[]"), "object"},
		{settings(strings.Repeat("[", 60_000)), "settings.job"},
		{settings(strings.Repeat("[", 5_000_000)), "64 KiB"},
		{settings(`{"schedule": "0 61 * * * *"}`), "61"},
		{settings(`{"schedule": "*/5 * * * *"}`), "five fields"},
		{settings(`{"schedule": "%CRON%"}`), "not expanded"},
		{settings(`{"schedule": 5}`), "not text"},
		{settings(`{"zone": "Mars/Olympus"}`), "not a time zone"},
		{settings(`{"retries": -1}`), "whole number"},
		{settings(`{"command": "./absent --x"}`), "no file"},
		{settings(`{"command": []}`), "no program"},
		{settings(`{"env": {"A=B": ""}}`), "environment variable"},
		{settings("{\"env\": {\"A\": \"caf\xe9\"}}"), "UTF-8"},
	} {
		_, err := r.Deploy(r.ctx, job, c.source)
		r.wantError(err, errand.ErrInvalid, c.why)
	}
	for _, name := range []string{"", "..", "a/b", `a\b`, "a\n", "a.", "a=b", strings.Repeat("a", 101)} {
		_, err := r.Deploy(r.ctx, script.Ref{Name: name, Type: script.Triggered}, with("x", ""))
		r.wantError(err, errand.ErrInvalid, "cannot name")
	}

	r.want(fmt.Sprint(r.keys("script/")), fmt.Sprint(before))
	r.want(r.info(job).Current.Digest, good.Digest)
	if runs, err := r.History(r.ctx, job, 0); err != nil || len(runs) != 1 {
		t.Errorf("the history has %d runs, %v", len(runs), err)
	}
}

func TestSettingsAsPeopleSaveThem(t *testing.T) {
	r := newRig(t)
	const text = "{\r\n /* a */ \"schedule\": \"0 0 9 1-7 * Mon\", // é\r\n \"zone\": \"Romance Standard Time\",\r\n} // end"
	encode := func(s string, err error) string {
		r.check(err)
		return s
	}
	for _, saved := range []string{
		text, "\ufeff" + text, strings.ReplaceAll(text, "\n", ""), strings.ReplaceAll(text, "é", "\xe9"),
		encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)),
		encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)),
		encode(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM).NewEncoder().String(text)),
	} {
		d := r.deploy(job, files{"wrapper/run.sh": "", "Settings.Job": saved})
		r.want(string(d.Settings.JSON), `{"schedule":"0 0 9 1-7 * Mon","zone":"Romance Standard Time"}`)
		next := r.info(job).Schedule.Next[0]
		r.want(fmt.Sprint(next.Location(), next.Weekday(), next.Hour(), next.Day() <= 7, d.Warnings), "Europe/Paris Monday 9 true []")
	}

	d := r.deploy(daemon, files{"run.sh": "", "settings.job": `{"is_singleton": "true", "stopping_wait_time": 60.0, "Host": "a", "schedule": "x"}`})
	r.wantIn(fmt.Sprint(d.Warnings), `"is_singleton" is ignored`, `"stopping_wait_time" is ignored`, `unknown key "Host"`, "lower case", "for triggered scripts")
	if d.Settings.Singleton || d.Settings.StopWait != nil {
		t.Errorf("values of the wrong type were used: %+v", d.Settings)
	}
	r.wantIn(fmt.Sprint(r.deploy(job, files{"run.sh": "", "settings.job": `{"schedule": "0 0 0 30 2 *"}`}).Warnings), "never fires")
	r.wantIn(fmt.Sprint(r.deploy(job, files{"run.sh": "", "settings.job": ""}).Warnings), "is empty")
	r.wantIn(fmt.Sprint(r.deploy(job, files{"run.sh": "", "settings.job.txt": "{}"}).Warnings), "name it settings.job")
	if r.info(job).Schedule != nil {
		t.Error("the schedule outlived its setting")
	}
}

func TestBundleFromWindows(t *testing.T) {
	r := serving(t)
	const payload = "wc -c < \"$0\"\nexit\n\x00\r\n\r\n"
	d := r.deploy(job, files{
		`My Job\run.sh`:     "\ufeff#!/bin/bash\r\nset -e\r\n. lib/x.sh\r\n./tool\r\nbash payload.sh\r\ncat caf* link\r\n",
		`My Job\lib\x.sh`:   "if true; then\r\n echo sourced\r\nfi\r\n",
		`My Job\tool`:       "#!/bin/sh\necho executed\n",
		`My Job\payload.sh`: payload,
		"My Job\\caf\x82":   "accent\n",
		`My Job\link`:       "-> café",
	})
	r.wantIn(fmt.Sprint(d.Warnings), `"My Job/run.sh" had Windows line ends`)
	r.want(strings.ReplaceAll(r.output(job, ""), " ", ""), fmt.Sprintf("sourced\nexecuted\n%d\naccent\naccent", len(payload)))
}

func TestVersionsOnEveryStore(t *testing.T) {
	t.Parallel()
	teststore.Each(t, teststore.All, func(t *testing.T, url string) {
		r := rigOn(t, teststore.Open(t, url))
		r.serve(script.Config{})
		big := make([]byte, 2<<20+1)
		_, _ = rand.Read(big)
		dir := t.TempDir()
		r.write(dir, files{"run.sh": "(sha256sum || shasum -a 256) < big", "big": string(big)})
		first, err := r.Deploy(r.ctx, job, script.FromPath(dir))
		r.check(err)
		sum := fmt.Sprintf("%x  -", sha256.Sum256(big))
		r.want(r.output(job, ""), sum)
		_, err = r.Rollback(r.ctx, job)
		r.wantError(err, errand.ErrState, "no previous")
		if again, err := r.Deploy(r.ctx, job, script.FromPath(dir)); err != nil || again.Changed || !first.Changed {
			t.Errorf("changed: first %t, again %t, %v", first.Changed, again.Changed, err)
		}

		_, err = r.Deploy(r.ctx, job, script.FromReader(`C:\jobs\two.sh`, strings.NewReader("echo two")))
		r.check(err)
		r.want(r.output(script.Ref{Name: "JOB"}, ""), "two")
		back, err := r.Rollback(r.ctx, job)
		r.check(err)
		r.want(back.Digest, first.Digest)
		r.want(r.output(job, ""), sum)

		var racing sync.WaitGroup
		for i := range 4 {
			source := r.zip(files{"run.sh": "", "settings.job": fmt.Sprintf(`{"schedule": "0 %d 0 1 1 *"}`, i)})
			racing.Go(func() {
				if _, err := r.Deploy(r.ctx, job, source); err != nil {
					t.Error(err)
				}
			})
		}
		racing.Wait()
		r.awaitInfo(job, "the schedule is the current version's", func(i script.Info) bool {
			return i.Schedule != nil && i.Schedule.Spec == "azure:"+i.Current.Settings.Schedule
		})
		if chunks := r.keys("script/bundle/"); len(chunks) != 3+5 {
			t.Errorf("a version of over 2 MiB and five small ones take the chunks %q", chunks)
		}

		r.deploy(daemon, files{"run.sh": "echo up\n" + polite})
		r.awaitLine(daemon, "up")
		r.check(r.Delete(r.ctx, daemon))
		r.check(r.Delete(r.ctx, job))
		r.wantError(r.Delete(r.ctx, job), errand.ErrNotFound)
		r.until("nothing is left", func() bool {
			counts, err := r.jobs.Counts(r.ctx)
			r.check(err)
			return counts.Total() == 0 && len(r.keys("schedule/")) == 0 && fmt.Sprint(r.keys("script/")) == "[script/revision]"
		})
	})
}

func TestRunKeepsItsVersion(t *testing.T) {
	r := serving(t)
	r.deploy(job, files{"run.sh": "echo > @TMP@/began\n" + awaitGo + "cat data", "data": "old"})
	id := r.start(job, "")
	r.lines("began", 1)
	r.deploy(job, files{"run.sh": "cat data", "data": "newer"})
	_, err := r.Overlay(r.ctx, job, r.zip(files{"data": "newest"}))
	r.check(err)
	r.write(r.tmp, files{"go": ""})
	_, out := r.wait(id)
	r.want(out, "old")
	r.want(r.output(job, ""), "newest")
}

func TestOneNameTwoTypes(t *testing.T) {
	r := newRig(t)
	r.deploy(job, files{"run.sh": ""})
	r.deploy(script.Ref{Name: "job", Type: script.Continuous}, files{"run.sh": ""})
	r.wantError(r.Delete(r.ctx, script.Ref{Name: "job"}), errand.ErrInvalid, "which type")
	r.check(r.Delete(r.ctx, job))
	r.want(r.info(script.Ref{Name: "JOB"}).String(), "continuous/job")
}

func TestDamagedRecordBlocksNoOther(t *testing.T) {
	r := newRig(t)
	r.check(r.jobs.Store().Commit(r.ctx, store.Change{PutRecords: []store.Record{{Key: "script/def/triggered/a", Value: []byte("{")}}}))
	r.serve(script.Config{})
	r.deploy(job, files{"run.sh": "echo fine"})
	r.want(r.output(job, ""), "fine")
	damaged := script.Ref{Name: "a", Type: script.Triggered}
	r.wantIn(fmt.Sprint(r.info(damaged).Problems), "damaged")
	r.deploy(damaged, files{"run.sh": "echo mended"})
	r.want(r.output(damaged, ""), "mended")
}

func TestDeletedScriptIsNoKind(t *testing.T) {
	r := newRig(t)
	longer := script.Ref{Name: job.Name + "2", Type: script.Triggered}
	r.deploy(job, files{"run.sh": ""})
	r.deploy(longer, files{"run.sh": ""})
	r.check(r.Delete(r.ctx, job))
	_, err := r.jobs.RequestByName(r.ctx, job.Kind(), nil)
	r.wantError(err, errand.ErrNotFound)
	r.start(longer, "")

	r.deploy(job, files{"run.sh": ""})
	r.start(job, "")
}
