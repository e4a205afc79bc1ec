package lifecycle

import (
	"encoding/binary"
	"errors"

	"github.com/errand/errand/store"
)

var errDamaged = errors.New("stored data is damaged")

// IsDamage reports whether err comes of stored data that cannot be read.
func IsDamage(err error) bool { return errors.Is(err, errDamaged) }

// A codec reads or writes a value as tagged fields, so that one function lists
// a type's fields for both directions. Zero fields take no room. Tags rise, and
// a later version only appends tags: what a reader does not know is left in buf.
//
// Values that change with every job use it; JSON would cost more than the store.
type codec struct {
	buf     []byte
	reading bool
	damaged bool
}

func reader(buf []byte) codec { return codec{buf: buf, reading: true} }

func (c *codec) err() error {
	if c.damaged {
		return errDamaged
	}
	return nil
}

// has writes tag if the field is set, or reads it if it comes next, and reports
// whether the field's value follows.
func (c *codec) has(tag byte, set bool) bool {
	if c.reading {
		set = len(c.buf) > 0 && c.buf[0] == tag
		if set {
			c.buf = c.buf[1:]
		}
	} else if set {
		c.buf = append(c.buf, tag)
	}
	return set
}

func (c *codec) varint(v int64) int64 {
	if !c.reading {
		c.buf = binary.AppendVarint(c.buf, v)
		return v
	}
	v, n := binary.Varint(c.buf)
	if n <= 0 {
		c.buf, c.damaged = nil, true
		return 0
	}
	c.buf = c.buf[n:]
	return v
}

// take reads a run of bytes with its length. The result shares the input.
func (c *codec) take() []byte {
	n := c.varint(0)
	if n < 0 || n > int64(len(c.buf)) {
		c.buf, c.damaged = nil, true
		return nil
	}
	taken := c.buf[:n:n]
	c.buf = c.buf[n:]
	return taken
}

func number[T ~int | ~int32 | ~int64 | ~uint8](c *codec, tag byte, v *T) {
	if c.has(tag, *v != 0) {
		if n := c.varint(int64(*v)); c.reading {
			*v = T(n)
		}
	}
}

func text[T ~string | ~[]byte](c *codec, tag byte, v *T) {
	switch {
	case !c.has(tag, len(*v) > 0):
	case c.reading:
		*v = T(c.take())
	default:
		c.varint(int64(len(*v)))
		c.buf = append(c.buf, *v...)
	}
}

func flag(c *codec, tag byte, v *bool) {
	if c.has(tag, *v) && c.reading {
		*v = true
	}
}

func ident(c *codec, tag byte, v *store.ID) {
	switch {
	case !c.has(tag, *v != store.ID{}):
	case !c.reading:
		c.buf = append(c.buf, v[:]...)
	case len(c.buf) < len(v):
		c.buf, c.damaged = nil, true
	default:
		c.buf = c.buf[copy(v[:], c.buf):]
	}
}

// list repeats tag for each item, whose own fields are framed by their length.
func list[T any](c *codec, tag byte, items *[]T, fields func(*T, *codec)) {
	if c.reading {
		for c.has(tag, false) {
			var item T
			inner := reader(c.take())
			fields(&item, &inner)
			c.damaged = c.damaged || inner.damaged
			*items = append(*items, item)
		}
		return
	}
	if len(*items) == 0 {
		return
	}
	var inner codec
	for i := range *items {
		inner.buf = inner.buf[:0]
		fields(&(*items)[i], &inner)
		c.frame(tag, inner.buf)
	}
}

// frame writes one item of a list.
func (c *codec) frame(tag byte, item []byte) {
	c.buf = append(binary.AppendVarint(append(c.buf, tag), int64(len(item))), item...)
}

func stringField(s *string, c *codec) { text(c, 1, s) }
