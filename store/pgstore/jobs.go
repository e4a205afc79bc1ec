package pgstore

import (
	"bytes"
	"crypto/sha256"
	"math"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/internal/query"
)

// A stream is the jobs of one lane in one state, named by a hash of the lane
// with the state in its low bits. A hash needs no table of lanes, whose new rows
// a caller's open transaction would lock.
type stream = int64

const stateBits = stream(store.MaxState)

func streamOf(lane store.Lane, state store.State) stream {
	var buffer [64]byte
	sum := sha256.Sum256(append(append(append(buffer[:0], lane.Queue...), 0), lane.Kind...))
	return stream(wire.Uint64(sum[:]))&^stateBits | stream(state)
}

// laneState names a stream without the cost of hashing it.
type laneState struct {
	store.Lane
	state store.State
}

func (l *laneState) stream() stream { return streamOf(l.Lane, l.state) }

const positionSize = 4 + 8 + 16

// encodePosition returns the position of a job in its stream, as errand_place does.
func encodePosition(priority int32, changed store.Time, id store.ID) []byte {
	position := wire.AppendUint32(make([]byte, 0, positionSize), uint32(priority^math.MaxInt32))
	return append(wire.AppendUint64(position, uint64(changed)), id[:]...)
}

// newJobArgs returns the columns that errand_insert_jobs takes.
func newJobArgs(jobs []store.Job) []any {
	lanes := collapsed(jobs, func(j *store.Job) store.Lane { return j.Lane })
	return append([]any{
		column(jobs, jobID),
		column(lanes, func(l *store.Lane) stream { return streamOf(*l, 0) }),
		collapsed(lanes, func(l *store.Lane) string { return l.Queue }),
		collapsed(lanes, func(l *store.Lane) string { return l.Kind }),
		collapsed(jobs, func(j *store.Job) int32 { return j.Priority }),
		collapsed(jobs, func(j *store.Job) string { return strings.Join(j.Labels, "\n") }),
	}, changeableArgs(jobs)...)
}

// loneJobArgs returns what errand_insert_lone_job takes.
func loneJobArgs(j *store.Job) []any {
	return []any{
		jobID(j), streamOf(j.Lane, 0), j.Queue, j.Kind, j.Priority, int16(j.State), uuid(j.Owner), int32(j.Claims),
		int64(j.Changed), int64(j.Due), j.Args, j.Meta, encodePosition(query.Rank(j), j.Changed, store.ID{}),
	}
}

// putJobArgs returns the columns that errand_put_jobs takes.
func putJobArgs(jobs []store.Job) []any {
	left := collapsed(jobs, func(j *store.Job) laneState { return laneState{j.Lane, j.Was} })
	return append([]any{column(jobs, jobID), collapsed(jobs, jobVersion), column(left, (*laneState).stream)}, changeableArgs(jobs)...)
}

func changeableArgs(jobs []store.Job) []any {
	return []any{
		collapsed(jobs, func(j *store.Job) int16 { return int16(j.State) }),
		collapsed(jobs, func(j *store.Job) pgtype.UUID { return uuid(j.Owner) }),
		collapsed(jobs, func(j *store.Job) int32 { return int32(j.Claims) }),
		collapsed(jobs, func(j *store.Job) int64 { return int64(j.Changed) }),
		collapsed(jobs, func(j *store.Job) int64 { return int64(j.Due) }),
		collapsedBytes(column(jobs, func(j *store.Job) []byte { return blob(&j.Args) })),
		collapsedBytes(column(jobs, func(j *store.Job) []byte { return blob(&j.Meta) })),
	}
}

func collapsedBytes(values [][]byte) [][]byte {
	if slices.ContainsFunc(values, func(b []byte) bool { return !bytes.Equal(b, values[0]) }) {
		return values
	}
	return values[:min(1, len(values))]
}

func jobID(j *store.Job) pgtype.UUID { return uuid(j.ID) }
func jobVersion(j *store.Job) int64  { return j.Version }

// jobRows collects rows of the type errand_job.
type jobRows struct {
	jobs  []store.Job
	notes [][]byte
}

func (c *jobRows) add(r row) {
	if !r.null(13) {
		c.notes = append(c.notes, r.bytes(13))
		return
	}
	job := store.Job{
		ID: r.id(0), Lane: store.Lane{Queue: r.text(1), Kind: r.text(2)}, Priority: int32(r.int(3)), Version: r.int(5),
		State: store.State(r.int(6)), Was: store.State(r.int(6)), Owner: r.id(7), Claims: int(r.int(8)),
		Changed: r.time(9), Due: r.time(10), Args: r.bytes(11), Meta: r.bytes(12),
	}
	if !r.null(4) {
		job.Labels = strings.Split(r.text(4), "\n")
	}
	c.jobs = append(c.jobs, job)
}
