package redisstore

import (
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/errand/errand/store"
)

// A stored job is a header, which a claim replaces, and a body:
//
//	header: Version, Claims (float64, which Lua counts in), stamp
//	stamp:  state code (1), Owner (16), Changed (8), checksum (4)
//	body:   Due, Priority, the number of labels (varints); queue, kind and labels,
//	        each after its length; Meta; checksum (4)
const (
	stampAt      = 16
	headerSize   = 45
	checksumSize = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

// seal appends the checksum of b[from:].
func seal(b []byte, from int) []byte { return binary.BigEndian.AppendUint32(b, checksum(b[from:])) }

func unseal(b []byte) (content []byte, ok bool) {
	end := len(b) - checksumSize
	return b[:end:end], binary.BigEndian.Uint32(b[end:]) == checksum(b[:end])
}

// appendCounter encodes zero as eight zero bytes, which to a guard mean absent.
func appendCounter(b []byte, n int64) []byte {
	return binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(n)))
}

func decodeCounter(b []byte) (n int64, ok bool) {
	f := math.Float64frombits(binary.LittleEndian.Uint64(b))
	return int64(f), f >= 0 && f < 1<<53 && f == math.Trunc(f)
}

func appendTime(b []byte, t store.Time) []byte { return binary.BigEndian.AppendUint64(b, uint64(t)) }

func appendText(b []byte, text string) []byte {
	return append(binary.AppendVarint(b, int64(len(text))), text...)
}

func appendStamp(b []byte, code stateCode, owner store.ID, changed store.Time) []byte {
	from := len(b)
	b = append(append(b, byte(code)), owner[:]...)
	return seal(appendTime(b, changed), from)
}

func appendJob(b []byte, job *store.Job, version int64, code stateCode) []byte {
	b = appendCounter(b, version)
	b = appendCounter(b, int64(job.Claims))
	b = appendStamp(b, code, job.Owner, job.Changed)
	body := len(b)
	b = binary.AppendVarint(b, int64(job.Due))
	b = binary.AppendVarint(b, int64(job.Priority))
	b = binary.AppendVarint(b, int64(len(job.Labels)))
	b = appendText(appendText(b, job.Queue), job.Kind)
	for _, label := range job.Labels {
		b = appendText(b, label)
	}
	return seal(append(b, job.Meta...), body)
}

// decodeJob fills in all of job but its ID and Args, unless text is damaged.
func decodeJob(job *store.Job, text string) (ok bool) {
	if len(text) < headerSize+checksumSize {
		return false
	}
	b := []byte(text)
	version, versionOK := decodeCounter(b)
	claims, claimsOK := decodeCounter(b[8:])
	stamp, stampOK := unseal(b[stampAt:headerSize])
	body, bodyOK := unseal(b[headerSize:])
	if !versionOK || version == 0 || !claimsOK || !stampOK || !bodyOK {
		return false
	}
	job.Version, job.Claims = version, int(claims)
	job.State = stateCode(stamp[0]).state()
	job.Was = job.State
	job.Owner = store.ID(stamp[1:])
	job.Changed = store.Time(binary.BigEndian.Uint64(stamp[17:]))

	r := bodyReader{rest: body}
	job.Due, job.Priority = store.Time(r.number()), int32(r.number())
	labels := r.number()
	job.Queue = string(r.text())
	job.Kind = string(r.text())
	for ; labels > 0 && !r.short; labels-- {
		job.Labels = append(job.Labels, string(r.text()))
	}
	if len(r.rest) > 0 {
		job.Meta = r.rest
	}
	return !r.short
}

type bodyReader struct {
	rest  []byte
	short bool
}

func (r *bodyReader) number() int64 {
	n, size := binary.Varint(r.rest)
	if size <= 0 {
		r.short = true
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *bodyReader) text() []byte {
	size := r.number()
	if size < 0 || size > int64(len(r.rest)) {
		r.short = true
		return nil
	}
	text := r.rest[:size]
	r.rest = r.rest[size:]
	return text
}

// A record's header is its version and its due time. It is kept apart from the
// value, so that a guard reads little.
const recordHeaderSize = 16

func appendRecordVersion(b []byte, version int64) []byte {
	return binary.BigEndian.AppendUint64(b, uint64(version))
}

func decodeRecordHeader(record *store.Record, head string) (ok bool) {
	if len(head) != recordHeaderSize {
		return false
	}
	b := []byte(head)
	record.Version = int64(binary.BigEndian.Uint64(b))
	record.Due = store.Time(binary.BigEndian.Uint64(b[8:]))
	return true
}
