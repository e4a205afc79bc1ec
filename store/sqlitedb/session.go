package sqlitedb

import (
	"context"
	"database/sql"
	"errors"
	"strings"
)

// session runs statements on one connection and prepares each only once.
//
// Statements get no context. They are short, a driver spends a goroutine on
// watching one, and an interrupt would roll back a caller's whole transaction.
type session struct {
	conn interface {
		PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	}
	prepared map[string]*sql.Stmt
}

// A bare parameter as a limit, or on the column of a partial index, would
// make SQLite plan the statement again at each run.
const (
	integerParam = `CAST(? AS INTEGER)`
	limit        = ` LIMIT ` + integerParam
)

func (s *session) prepare(text string) (*sql.Stmt, error) {
	if stmt, ok := s.prepared[text]; ok {
		return stmt, nil
	}
	stmt, err := s.conn.PrepareContext(context.Background(), text)
	if err != nil {
		return nil, err
	}
	if s.prepared == nil {
		s.prepared = map[string]*sql.Stmt{}
	}
	s.prepared[text] = stmt
	return stmt, nil
}

func (s *session) closeStatements() (err error) {
	for _, stmt := range s.prepared {
		err = errors.Join(err, stmt.Close())
	}
	clear(s.prepared)
	return err
}

// exec runs one statement.
func (s *session) exec(text string, args ...any) error {
	_, err := s.change(text, args...)
	return err
}

// change runs one statement and returns the number of rows that it wrote.
func (s *session) change(text string, args ...any) (int, error) {
	stmt, err := s.prepare(text)
	if err != nil {
		return 0, err
	}
	result, err := stmt.Exec(args...)
	if err != nil {
		return 0, err
	}
	n, err := result.RowsAffected()
	return int(n), err
}

// each calls visit for each row of a query.
func (s *session) each(text string, args []any, visit func(*sql.Rows) error) error {
	stmt, err := s.prepare(text)
	if err != nil {
		return err
	}
	rows, err := stmt.Query(args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// row reads the first row of a query, or returns sql.ErrNoRows.
func (s *session) row(text string, args []any, dest ...any) error {
	stmt, err := s.prepare(text)
	if err != nil {
		return err
	}
	return stmt.QueryRow(args...).Scan(dest...)
}

// collect returns the rows of a query, each read by scan.
func collect[T any](s *session, text string, args []any, scan func(*sql.Rows, *T) error) (all []T, err error) {
	err = s.each(text, args, appendRows(&all, scan))
	return all, err
}

// appendRows returns a visitor that reads each row into a new item of *all.
func appendRows[T any](all *[]T, scan func(*sql.Rows, *T) error) func(*sql.Rows) error {
	return func(rows *sql.Rows) error {
		*all = append(*all, *new(T))
		return scan(rows, &(*all)[len(*all)-1])
	}
}

// maxChunk keeps a statement under the 999 parameters that some builds allow.
const maxChunk = 64

// inChunks calls run with the values of a few items at a time, and with the part of text
// in braces repeated for each. Chunks come in four sizes, so that few statements are prepared.
func inChunks[T any](text string, items []T, bind func([]any, *T) []any, run func(string, []any) error) error {
	head, rest, _ := strings.Cut(text, "{")
	row, tail, _ := strings.Cut(rest, "}")
	var args []any
	for size := maxChunk; size > 0; size /= 4 {
		for ; len(items) >= size; items = items[size:] {
			args = args[:0]
			for i := range size {
				args = bind(args, &items[i])
			}
			if err := run(head+strings.Repeat(row+",", size-1)+row+tail, args); err != nil {
				return err
			}
		}
	}
	return nil
}

// changeAll runs a write for all items, and returns the number of rows written.
func changeAll[T any](s *session, text string, items []T, bind func([]any, *T) []any) (total int, err error) {
	err = inChunks(text, items, bind, func(text string, args []any) error {
		n, err := s.change(text, args...)
		total += n
		return err
	})
	return total, err
}

// queryAll runs a query for all items, and calls visit for each row.
func queryAll[T any](s *session, text string, items []T, bind func([]any, *T) []any, visit func(*sql.Rows) error) error {
	return inChunks(text, items, bind, func(text string, args []any) error { return s.each(text, args, visit) })
}
