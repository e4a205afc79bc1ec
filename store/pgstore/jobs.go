package pgstore

import (
	"crypto/sha256"
	"math"
	"strings"

	"github.com/errand/errand/store"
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

// lastLane saves hashing a lane again for each job.
type lastLane struct {
	lane store.Lane
	hash stream
}

func (l *lastLane) stream(j *store.Job, state store.State) stream {
	if j.Lane != l.lane {
		l.lane, l.hash = j.Lane, streamOf(j.Lane, 0)
	}
	return l.hash | stream(state)
}

const placeSize = 4 + 8 + 16

// placeOf is errand_place.
func placeOf(priority int32, changed store.Time, id store.ID) []byte {
	place := wire.AppendUint32(make([]byte, 0, placeSize), uint32(priority^math.MaxInt32))
	return append(wire.AppendUint64(place, uint64(changed)), id[:]...)
}

// newJobArgs returns the columns that errand_insert_jobs takes.
func newJobArgs(jobs []store.Job) []arg {
	var lanes lastLane
	return append([]arg{
		column(idType, jobs, jobID),
		column(bigintType, jobs, func(j *store.Job) int64 { return lanes.stream(j, 0) }).collapsed(),
		column(textType, jobs, func(j *store.Job) string { return j.Queue }).collapsed(),
		column(textType, jobs, func(j *store.Job) string { return j.Kind }).collapsed(),
		column(intType, jobs, func(j *store.Job) int32 { return j.Priority }).collapsed(),
		column(textType, jobs, func(j *store.Job) string { return strings.Join(j.Labels, "\n") }).collapsed(),
	}, changeableArgs(jobs)...)
}

// loneJobArgs returns what errand_insert_job takes.
func loneJobArgs(j *store.Job) []arg {
	return []arg{
		idType.one(j.ID), bigintType.one(streamOf(j.Lane, 0)), textType.one(j.Queue), textType.one(j.Kind),
		intType.one(j.Priority), stateType.one(j.State), idType.one(j.Owner), intType.one(int32(j.Claims)),
		timeType.one(j.Changed), timeType.one(j.Due), bytesType.one(j.Args), bytesType.one(j.Meta),
		bytesType.one(placeOf(rankOf(j), j.Changed, store.ID{})),
	}
}

// rankOf is errand_rank.
func rankOf(j *store.Job) int32 {
	if j.State == store.Enqueued {
		return j.Priority
	}
	return 0
}

// putJobArgs returns the columns that errand_put_jobs takes.
func putJobArgs(jobs []store.Job) []arg {
	var lanes lastLane
	return append([]arg{
		column(idType, jobs, jobID),
		column(bigintType, jobs, jobVersion).collapsed(),
		column(bigintType, jobs, func(j *store.Job) int64 { return lanes.stream(j, j.Was) }).collapsed(),
	}, changeableArgs(jobs)...)
}

func changeableArgs(jobs []store.Job) []arg {
	return []arg{
		column(stateType, jobs, func(j *store.Job) store.State { return j.State }).collapsed(),
		column(idType, jobs, func(j *store.Job) store.ID { return j.Owner }).collapsed(),
		column(intType, jobs, func(j *store.Job) int32 { return int32(j.Claims) }).collapsed(),
		column(timeType, jobs, func(j *store.Job) store.Time { return j.Changed }).collapsed(),
		column(timeType, jobs, func(j *store.Job) store.Time { return j.Due }).collapsed(),
		column(bytesType, jobs, func(j *store.Job) []byte { return j.Args }).collapsed(),
		column(bytesType, jobs, func(j *store.Job) []byte { return j.Meta }).collapsed(),
	}
}

func jobID(j *store.Job) store.ID   { return j.ID }
func jobVersion(j *store.Job) int64 { return j.Version }

// jobRows collects rows of the type errand_job.
type jobRows struct {
	jobs  []store.Job
	notes [][]byte
	lane  store.Lane // of the last job, whose strings the next one can usually share
}

func (c *jobRows) add(r row) {
	if !r.null(13) {
		c.notes = append(c.notes, r.bytes(13))
		return
	}
	if c.lane.Queue != string(r[1]) || c.lane.Kind != string(r[2]) {
		c.lane = store.Lane{Queue: r.text(1), Kind: r.text(2)}
	}
	job := store.Job{
		ID: r.id(0), Lane: c.lane, Priority: int32(r.int(3)), Version: r.int(5),
		State: store.State(r.int(6)), Was: store.State(r.int(6)), Owner: r.id(7), Claims: int(r.int(8)),
		Changed: r.time(9), Due: r.time(10), Args: r.bytes(11), Meta: r.bytes(12),
	}
	if !r.null(4) {
		job.Labels = strings.Split(r.text(4), "\n")
	}
	c.jobs = append(c.jobs, job)
}
