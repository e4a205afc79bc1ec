package codec

import (
	"encoding/binary"
	"errors"

	"github.com/errand/errand/store"
)

// ErrDamaged is wrapped by the error of stored data that cannot be read.
var ErrDamaged = errors.New("stored data is damaged")

// A Codec reads or writes a value as tagged fields, so that one function lists a
// type's fields for both directions. Zero fields take no room. Tags rise, and a
// later version only appends tags. The zero Codec writes.
type Codec struct {
	Buf     []byte // what has been written, or what is left to read
	Reading bool
	Damaged bool
}

// Reader returns a codec that reads buf.
func Reader(buf []byte) Codec { return Codec{Buf: buf, Reading: true} }

// Err returns ErrDamaged if a read has failed.
func (c *Codec) Err() error {
	if c.Damaged {
		return ErrDamaged
	}
	return nil
}

// Has writes tag if the field is set, or reads it if it comes next. It reports
// whether the field's value follows.
func (c *Codec) Has(tag byte, set bool) bool {
	switch {
	case !c.Reading && set:
		c.Buf = append(c.Buf, tag)
	case c.Reading && len(c.Buf) > 0 && c.Buf[0] == tag:
		c.Buf = c.Buf[1:]
	default:
		return false
	}
	return true
}

// Varint writes v, or reads a number, with no tag.
func (c *Codec) Varint(v int64) int64 {
	if !c.Reading {
		c.Buf = binary.AppendVarint(c.Buf, v)
		return v
	}
	v, n := binary.Varint(c.Buf)
	if n <= 0 {
		c.Buf, c.Damaged = nil, true
		return 0
	}
	c.Buf = c.Buf[n:]
	return v
}

// Take reads a length and that many bytes. The result shares the input.
func (c *Codec) Take() []byte {
	n := c.Varint(0)
	if n < 0 || n > int64(len(c.Buf)) {
		c.Buf, c.Damaged = nil, true
		return nil
	}
	taken := c.Buf[:n:n]
	c.Buf = c.Buf[n:]
	return taken
}

// Frame writes one item of a list.
func (c *Codec) Frame(tag byte, item []byte) {
	c.Buf = append(binary.AppendVarint(append(c.Buf, tag), int64(len(item))), item...)
}

// Unknown follows a type's last field, and carries those of a later version along.
func (c *Codec) Unknown(fields *[]byte) {
	if c.Reading {
		*fields = c.Buf
	} else {
		c.Buf = append(c.Buf, *fields...)
	}
}

// Number is a field that holds a number.
func Number[T ~int | ~int32 | ~int64 | ~uint8](c *Codec, tag byte, v *T) {
	if c.Has(tag, *v != 0) {
		if n := c.Varint(int64(*v)); c.Reading {
			*v = T(n)
		}
	}
}

// Text is a field that holds a string or bytes.
func Text[T ~string | ~[]byte](c *Codec, tag byte, v *T) {
	switch {
	case !c.Has(tag, len(*v) > 0):
	case c.Reading:
		*v = T(c.Take())
	default:
		c.Varint(int64(len(*v)))
		c.Buf = append(c.Buf, *v...)
	}
}

// Flag is a field that is true if its tag is there.
func Flag(c *Codec, tag byte, v *bool) {
	if c.Has(tag, *v) && c.Reading {
		*v = true
	}
}

// ID is a field that holds an ID.
func ID(c *Codec, tag byte, v *store.ID) {
	switch {
	case !c.Has(tag, *v != store.ID{}):
	case !c.Reading:
		c.Buf = append(c.Buf, v[:]...)
	case len(c.Buf) < len(v):
		c.Buf, c.Damaged = nil, true
	default:
		c.Buf = c.Buf[copy(v[:], c.Buf):]
	}
}

// List repeats tag for each item, whose own fields are framed by their length.
func List[T any](c *Codec, tag byte, items *[]T, fields func(*T, *Codec)) {
	if c.Reading {
		for c.Has(tag, false) {
			var item T
			inner := Reader(c.Take())
			fields(&item, &inner)
			c.Damaged = c.Damaged || inner.Damaged
			*items = append(*items, item)
		}
		return
	}
	if len(*items) == 0 {
		return
	}
	var inner Codec
	for i := range *items {
		inner.Buf = inner.Buf[:0]
		fields(&(*items)[i], &inner)
		c.Frame(tag, inner.Buf)
	}
}

// Strings is a List of strings.
func Strings(c *Codec, tag byte, items *[]string) {
	List(c, tag, items, func(s *string, c *Codec) { Text(c, 1, s) })
}
