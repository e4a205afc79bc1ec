package job

import (
	"slices"

	"github.com/errand/errand/internal/engine/codec"
)

// Clone returns a copy of a draft that rules can change.
func (j *Job) Clone() *Job {
	c := *j
	c.Parents = slices.Clone(j.Parents)
	return &c
}

// Weight returns about how much of a write a draft takes.
func (j *Job) Weight() (items, bytes int) {
	bytes = len(j.Args) + 200 + 24*len(j.Parents) + 200*len(j.Labels)
	for _, h := range j.Headers {
		bytes += len(h.Name) + len(h.Value)
	}
	return 1 + len(j.Parents), bytes
}

func draftFields(draft **Job, c *codec.Codec) {
	var details []byte
	if c.Reading {
		*draft = new(Job)
	} else {
		details = (*draft).encode()
	}
	j := *draft
	codec.ID(c, 1, &j.ID)
	codec.Text(c, 2, &j.Queue)
	codec.Text(c, 3, &j.Kind)
	codec.Number(c, 4, &j.Priority)
	codec.Strings(c, 5, &j.Labels)
	codec.Text(c, 6, &j.Args)
	codec.Text(c, 7, &details)
	if c.Reading && j.decode(details) != nil {
		c.Damaged = true
	}
}

// EncodeDrafts returns the form in which drafts wait in a stage or a schedule.
func EncodeDrafts(drafts []*Job) []byte {
	var c codec.Codec
	codec.List(&c, 1, &drafts, draftFields)
	return c.Buf
}

// DecodeDrafts undoes EncodeDrafts, and returns at least one draft or an error.
func DecodeDrafts(encoded []byte) ([]*Job, error) {
	var drafts []*Job
	c := codec.Reader(encoded)
	codec.List(&c, 1, &drafts, draftFields)
	if len(drafts) == 0 {
		return nil, codec.ErrDamaged
	}
	return drafts, c.Err()
}
