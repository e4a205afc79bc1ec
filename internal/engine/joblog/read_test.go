package joblog

import (
	"log/slog"
	"testing"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/store"
)

func FuzzLogLines(f *testing.F) {
	f.Add(int64(1_800_000_000_000_000), int(slog.LevelDebug), "a\x00b\xff", []byte(nil))
	f.Add(int64(-1), 1<<30, "", []byte{2, 0, 0xff, 0xff, 0xff, 0xff, 0x7f})
	f.Add(int64(0), 0, "x", []byte{0x80})
	f.Fuzz(func(t *testing.T, at int64, level int, text string, damage []byte) {
		line := Line{store.Time(at), slog.Level(level), text}
		tail := append(line.Append(line.Append(nil)), damage...)
		j := &job.Job{Details: job.Details{Log: job.LogIndex{End: int64(len(tail)), Tail: tail}}}
		// From within the first line, the second comes next.
		lines, next, err := Read(t.Context(), nil, j, 1)
		if err != nil || next != j.Log.End || len(lines) == 0 || lines[0] != line || len(damage) == 0 && len(lines) != 1 {
			t.Fatalf("read %v up to %d, %v", lines, next, err)
		}
	})
}
