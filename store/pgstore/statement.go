package pgstore

import (
	"context"
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/errand/errand/store"
)

// session runs statements: on the store's own pool, or in a caller's transaction.
type session interface {
	read(ctx context.Context, s statement) error
	// write runs its statements in one transaction.
	write(ctx context.Context, statements ...statement) error
}

// statement is SQL, its arguments, and what to do with each row of its result.
type statement struct {
	sql  string
	args []arg
	each func(row)
}

// call returns the statement that calls one of the store's functions.
func (s schema) call(function string, each func(row), args ...arg) statement {
	var sql strings.Builder
	sql.WriteString(s.expand("SELECT * FROM @" + function + "("))
	for i := range args {
		if i > 0 {
			sql.WriteByte(',')
		}
		sql.WriteByte('$')
		sql.WriteString(strconv.Itoa(i + 1))
	}
	sql.WriteByte(')')
	return statement{sql: sql.String(), args: args, each: each}
}

// arg is an argument in PostgreSQL's binary format. Jobs are encoded straight
// from their fields, with no slice for each column in between.
type arg struct {
	oid   uint32
	value []byte
}

// sqlType is how a Go type is sent.
type sqlType[T any] struct {
	oid, arrayOID uint32
	append        func([]byte, T) []byte
}

var (
	wire = binary.BigEndian

	boolType = sqlType[bool]{pgtype.BoolOID, pgtype.BoolArrayOID, func(b []byte, v bool) []byte {
		if v {
			return append(b, 1)
		}
		return append(b, 0)
	}}
	stateType  = sqlType[store.State]{pgtype.Int2OID, pgtype.Int2ArrayOID, func(b []byte, v store.State) []byte { return wire.AppendUint16(b, uint16(v)) }}
	intType    = sqlType[int32]{pgtype.Int4OID, pgtype.Int4ArrayOID, func(b []byte, v int32) []byte { return wire.AppendUint32(b, uint32(v)) }}
	bigintType = sqlType[int64]{pgtype.Int8OID, pgtype.Int8ArrayOID, func(b []byte, v int64) []byte { return wire.AppendUint64(b, uint64(v)) }}
	timeType   = sqlType[store.Time]{pgtype.Int8OID, pgtype.Int8ArrayOID, func(b []byte, v store.Time) []byte { return wire.AppendUint64(b, uint64(v)) }}
	idType     = sqlType[store.ID]{pgtype.UUIDOID, pgtype.UUIDArrayOID, func(b []byte, v store.ID) []byte { return append(b, v[:]...) }}
	bytesType  = sqlType[[]byte]{pgtype.ByteaOID, pgtype.ByteaArrayOID, func(b, v []byte) []byte { return append(b, v...) }}
	keyType    = sqlType[string]{pgtype.ByteaOID, pgtype.ByteaArrayOID, func(b []byte, v string) []byte { return append(b, v...) }}
	textType   = sqlType[string]{pgtype.TextOID, pgtype.TextArrayOID, keyType.append}
)

func (t sqlType[T]) one(v T) arg { return arg{t.oid, t.append([]byte{}, v)} }

func (t sqlType[T]) array(values []T) arg { return column(t, values, func(v *T) T { return *v }) }

// arrayHeader is the size of a one-dimensional array's header.
const arrayHeader = 20

// column encodes one field of each item as an array.
func column[Item, T any](t sqlType[T], items []Item, field func(*Item) T) arg {
	b := make([]byte, arrayHeader, arrayHeader+20*len(items))
	wire.PutUint32(b, 1) // dimensions; the flags that follow stay zero
	wire.PutUint32(b[8:], t.oid)
	wire.PutUint32(b[12:], uint32(len(items)))
	wire.PutUint32(b[16:], 1) // the first index
	for i := range items {
		start := len(b)
		b = t.append(append(b, 0, 0, 0, 0), field(&items[i]))
		wire.PutUint32(b[start:], uint32(len(b)-start-4))
	}
	return arg{t.arrayOID, b}
}

// collapsed shortens an array whose elements are all equal to one element.
func (a arg) collapsed() arg {
	elements := a.value[arrayHeader:]
	if len(elements) == 0 {
		return a
	}
	size := 4 + int(wire.Uint32(elements))
	if string(elements[size:]) != string(elements[:len(elements)-size]) {
		return a
	}
	wire.PutUint32(a.value[12:], 1)
	return arg{a.oid, a.value[:arrayHeader+size]}
}

// row is a row of a result in binary format. Its bytes last until the next row.
// A null reads as the zero value.
type row [][]byte

func (r row) null(i int) bool { return r[i] == nil }

func (r row) bool(i int) bool { return r.int(i) != 0 }

func (r row) text(i int) string { return string(r[i]) }

func (r row) time(i int) store.Time { return store.Time(r.int(i)) }

// bytes returns a copy, which is nil if empty.
func (r row) bytes(i int) []byte { return append([]byte(nil), r[i]...) }

func (r row) id(i int) (id store.ID) {
	copy(id[:], r[i])
	return id
}

// int reads an integer of any width.
func (r row) int(i int) (n int64) {
	for j, b := range r[i] {
		if j == 0 {
			n = int64(int8(b))
		} else {
			n = n<<8 | int64(b)
		}
	}
	return n
}
