package transfer

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/google/uuid"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/store"
)

// An export is lines of JSON: a header, the jobs, the records, and an end with
// the digest of all before it. It holds no time and no version, so a store that
// has not changed gives the same export again.

// format rises with any change that an older reader would misread.
const format = 1

// maxLine leaves room for the largest record in base64.
const maxLine = 16 << 20

type header struct {
	Format int `json:"errandExport"`
}

// A line has one of its fields.
type line struct {
	Job    *storedJob `json:"job,omitzero"`
	Record *record    `json:"record,omitzero"`
	End    *Summary   `json:"end,omitzero"`
}

type storedJob struct {
	ID       uuid.UUID   `json:"id"`
	Queue    string      `json:"queue"`
	Kind     string      `json:"kind"`
	Priority int32       `json:"priority,omitzero"`
	Labels   []string    `json:"labels,omitempty"`
	State    store.State `json:"state"`
	Owner    uuid.UUID   `json:"owner,omitzero"`
	Claims   int         `json:"claims,omitzero"`
	Changed  store.Time  `json:"changed"`
	Due      store.Time  `json:"due,omitzero"`
	Args     []byte      `json:"args"`
	Meta     []byte      `json:"meta"`
}

func jobLine(j *store.Job) line {
	return line{Job: &storedJob{uuid.UUID(j.ID), j.Queue, j.Kind, j.Priority, j.Labels, j.State, uuid.UUID(j.Owner), j.Claims, j.Changed, j.Due, j.Args, j.Meta}}
}

func (j *storedJob) stored() store.Job {
	return store.Job{
		ID: store.ID(j.ID), Lane: store.Lane{Queue: j.Queue, Kind: j.Kind}, Priority: j.Priority, Labels: j.Labels,
		State: j.State, Owner: store.ID(j.Owner), Claims: j.Claims, Changed: j.Changed, Due: j.Due, Args: j.Args, Meta: j.Meta,
	}
}

type record struct {
	Key   []byte     `json:"key"` // not always text
	Value []byte     `json:"value,omitempty"`
	Due   store.Time `json:"due,omitzero"`
}

// Summary says what an export holds.
type Summary struct {
	Unfinished int    `json:"unfinished"`
	Failed     int    `json:"failed"`
	Ended      int    `json:"ended"` // in any other way
	Records    int    `json:"records"`
	Digest     string `json:"sha256"`
}

// Jobs returns the number of jobs.
func (s Summary) Jobs() int { return s.Unfinished + s.Failed + s.Ended }

// A tally sums up the lines that have passed.
type tally struct {
	Summary
	hash hash.Hash
}

func (t *tally) add(l line, text []byte) {
	t.hash.Write(text)
	t.hash.Write([]byte{'\n'})
	switch {
	case l.Record != nil:
		t.Records++
	case l.Job == nil || job.IsVoid(l.Job.State): // No count has a void job.
	case !l.Job.State.Ended():
		t.Unfinished++
	case job.StateName(l.Job.State) == job.StateName(job.Failed):
		t.Failed++
	default:
		t.Ended++
	}
}

func (t *tally) sum() Summary {
	t.Digest = hex.EncodeToString(t.hash.Sum(nil))
	return t.Summary
}

type writer struct {
	tally
	out *bufio.Writer
}

func newWriter(out io.Writer) *writer {
	w := &writer{tally{hash: sha256.New()}, bufio.NewWriterSize(out, 64<<10)}
	text, _ := json.Marshal(header{format}) // it is one number
	w.add(line{}, text)
	_, _ = w.out.Write(append(text, '\n')) // it fits in the buffer
	return w
}

func (w *writer) write(l line) error {
	text, err := json.Marshal(l)
	if err == nil {
		w.add(l, text)
		_, err = w.out.Write(append(text, '\n'))
	}
	return err
}

func (w *writer) end() (Summary, error) {
	summary := w.sum()
	if err := w.write(line{End: &summary}); err != nil {
		return Summary{}, err
	}
	return summary, w.out.Flush()
}

// read calls each for the jobs and records of an export. Only at its end does it
// know that they were sound. Its errors quote nothing, since any line may hold a secret.
func read(in io.Reader, each func(line) error) (Summary, error) {
	lines := bufio.NewScanner(in)
	lines.Buffer(make([]byte, 64<<10), maxLine)
	t, n := tally{hash: sha256.New()}, 0
	var end *Summary
	for lines.Scan() && lines.Err() == nil {
		var l line
		var err error
		n++
		switch {
		case n == 1:
			err = checkHeader(lines.Bytes())
		case end != nil && len(lines.Bytes()) == 0:
			continue
		case end != nil:
			err = refusal.Invalid("the export goes on after its end, at line %d", n)
		case json.Unmarshal(lines.Bytes(), &l) != nil || !l.sound():
			err = refusal.Invalid("the export is damaged or cut short at line %d", n)
		case l.End != nil:
			end = l.End
			continue
		default:
			err = each(l)
		}
		if err != nil {
			return Summary{}, err
		}
		t.add(l, lines.Bytes())
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return Summary{}, refusal.Invalid("line %d is longer than any in an export", n+1)
	case err != nil:
		return Summary{}, fmt.Errorf("reading the export: %w", err)
	case n == 0:
		return Summary{}, refusal.Invalid("the export is empty; errand export may have failed")
	case end == nil:
		return Summary{}, refusal.Invalid("the export is cut short after line %d; errand export or a copy did not finish", n)
	case *end != t.sum():
		return Summary{}, refusal.Invalid("the export is damaged: its lines do not match the checksum at its end")
	}
	return *end, nil
}

func checkHeader(text []byte) error {
	var h header
	switch {
	case bytes.HasPrefix(text, []byte("SQLite format 3")):
		return refusal.Invalid("this is a SQLite file, not an export; make one of it with errand export --store")
	case bytes.HasPrefix(text, []byte{0x1f, 0x8b}):
		return refusal.Invalid("this is a gzip file, not an export; unpack it first")
	case bytes.HasPrefix(text, []byte{0xff, 0xfe}):
		return refusal.Invalid("this file is UTF-16, as PowerShell's > writes it; give errand export the file's name instead")
	case json.Unmarshal(text, &h) != nil || h.Format < 1:
		return refusal.Invalid("this is not a file that errand export wrote")
	case h.Format > format:
		return refusal.Invalid("the export has format %d, and this errand knows formats up to %d: upgrade errand", h.Format, format)
	}
	return nil
}

func (l line) sound() bool {
	switch j, r := l.Job, l.Record; {
	case j != nil:
		return r == nil && l.End == nil && j.State >= 1 && j.State <= store.MaxState &&
			j.Queue != "" && j.Kind != "" && len(j.Args) > 0 && len(j.Meta) > 0
	case r != nil:
		return l.End == nil && len(r.Key) > 0
	}
	return l.End != nil
}
