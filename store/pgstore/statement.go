package pgstore

import (
	"context"
	"encoding/binary"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"time"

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
	args []any
	each func(row)
	// timeout, if set, replaces callTimeout.
	timeout time.Duration
}

// call returns the statement that calls one of the store's functions.
func (s schema) call(function string, each func(row), args ...any) statement {
	parameters := make([]string, len(args))
	for i := range args {
		parameters[i] = "$" + strconv.Itoa(i+1)
	}
	return statement{sql: s.expand("SELECT * FROM @"+function) + "(" + strings.Join(parameters, ",") + ")", args: args, each: each}
}

// sqlTypes has the Go types that an argument may have.
var sqlTypes = map[reflect.Type]uint32{
	reflect.TypeFor[bool](): pgtype.BoolOID, reflect.TypeFor[[]bool](): pgtype.BoolArrayOID,
	reflect.TypeFor[int16](): pgtype.Int2OID, reflect.TypeFor[[]int16](): pgtype.Int2ArrayOID,
	reflect.TypeFor[int32](): pgtype.Int4OID, reflect.TypeFor[[]int32](): pgtype.Int4ArrayOID,
	reflect.TypeFor[int64](): pgtype.Int8OID, reflect.TypeFor[[]int64](): pgtype.Int8ArrayOID,
	reflect.TypeFor[string](): pgtype.TextOID, reflect.TypeFor[[]string](): pgtype.TextArrayOID,
	reflect.TypeFor[[]byte](): pgtype.ByteaOID, reflect.TypeFor[[][]byte](): pgtype.ByteaArrayOID,
	reflect.TypeFor[pgtype.UUID](): pgtype.UUIDOID, reflect.TypeFor[[]pgtype.UUID](): pgtype.UUIDArrayOID,
}

var typeMaps = sync.Pool{New: func() any { return pgtype.NewMap() }}

// encode returns the arguments in the binary or the text format. A nil slice is empty, not null.
func (s statement) encode(formatCode int16) (values [][]byte, oids []uint32, err error) {
	types := typeMaps.Get().(*pgtype.Map)
	defer typeMaps.Put(types)
	values, oids = make([][]byte, len(s.args)), make([]uint32, len(s.args))
	for i, arg := range s.args {
		if v := reflect.ValueOf(arg); v.Kind() == reflect.Slice && v.IsNil() {
			arg = reflect.MakeSlice(v.Type(), 0, 0).Interface()
		}
		oids[i] = sqlTypes[reflect.TypeOf(arg)]
		if values[i], err = types.Encode(oids[i], formatCode, arg, []byte{}); err != nil {
			return nil, nil, err
		}
	}
	return values, oids, nil
}

// column returns one field of each item.
func column[Item, T any](items []Item, field func(*Item) T) []T {
	values := make([]T, len(items))
	for i := range items {
		values[i] = field(&items[i])
	}
	return values
}

// collapsed is column, but returns one value if all are equal. The functions
// that write jobs take such a value for every job.
func collapsed[Item any, T comparable](items []Item, field func(*Item) T) []T {
	for i := 1; i < len(items); i++ {
		if field(&items[i]) != field(&items[0]) {
			return column(items, field)
		}
	}
	return column(items[:min(1, len(items))], field)
}

func uuid(id store.ID) pgtype.UUID { return pgtype.UUID{Bytes: id, Valid: true} }

// blob returns bytes for an array, in which nil would be null.
func blob[T string | []byte](b *T) []byte {
	if len(*b) == 0 {
		return []byte{}
	}
	return []byte(*b)
}

var wire = binary.BigEndian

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
