package lifecycle

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"

	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/internal/engine/txn"
	"github.com/errand/errand/store"
)

// A line is the jobs that wait at a gate. Each gets the next ticket, and a page
// holds the IDs of linePage tickets. The first page lives in the gate's record
// and the others in records of their own, which that record guards.
type line struct {
	gate       string // its key
	length     int
	lastTicket int64
	frontPage  int64
	front      []byte
}

const linePage = 16

func linePrefix(gateKey string) string {
	return keyspace.Line + hex.EncodeToString([]byte(gateKey)) + "/"
}

func (l *line) pageKey(number int64) string {
	return fmt.Sprintf("%s%012x", linePrefix(l.gate), number)
}

func (l *line) join(tx *Tx, id store.ID) (ticket int64) {
	l.lastTicket++
	number := l.lastTicket / linePage
	l.length++
	if l.length == 1 {
		l.frontPage = number
	}
	if number == l.frontPage {
		l.front = slices.Concat(l.front, id[:])
		return l.lastTicket
	}
	if l.lastTicket%linePage == 0 {
		tx.NewRecord(l.pageKey(number))
	}
	r := tx.Record(l.pageKey(number))
	r.Put(slices.Concat(r.Value, id[:]), 0)
	return l.lastTicket
}

func (l *line) leave(tx *Tx, ticket int64, id store.ID) {
	without := func(ids []byte) []byte {
		rest, found := withoutID(ids, id)
		if found {
			l.length--
		}
		return rest
	}
	if ticket/linePage == l.frontPage {
		l.front = without(l.front)
		return
	}
	r := tx.Record(l.pageKey(ticket / linePage))
	if rest := without(r.Value); len(rest) > 0 {
		r.Put(rest, 0)
	} else {
		r.Delete()
	}
}

// withoutID removes id from IDs that are laid end to end.
func withoutID(ids []byte, id store.ID) (rest []byte, found bool) {
	for i := 0; i+len(id) <= len(ids); i += len(id) {
		if bytes.HasPrefix(ids[i:], id[:]) {
			return slices.Concat(ids[:i], ids[i+len(id):]), true
		}
	}
	return ids, false
}

// appendNextPages adds the keys of the pages that n calls of pop are likely to need.
func (l *line) appendNextPages(keys []string, n int) []string {
	n = min(n, l.length, txn.MaxWrite) - len(l.front)/len(job.None)
	for number := l.frontPage + 1; n > 0 && number <= l.lastTicket/linePage; number++ {
		keys, n = append(keys, l.pageKey(number)), n-linePage
	}
	return keys
}

// appendNext adds the IDs that n calls of pop are likely to return.
func (l *line) appendNext(tx *Tx, ids []store.ID, n int) []store.ID {
	next := slices.Clone(l.front)
	for _, key := range l.appendNextPages(nil, n) {
		next = append(next, tx.PeekRecord(key).Value...)
	}
	for ; n > 0 && len(next) >= len(job.None); n, next = n-1, next[len(job.None):] {
		ids = append(ids, store.ID(next))
	}
	return ids
}

// appendLastPage adds the key of the page that join is about to need, if any.
func (l *line) appendLastPage(keys []string) []string {
	if last := l.lastTicket / linePage; l.length > 0 && last != l.frontPage {
		return append(keys, l.pageKey(last))
	}
	return keys
}

// pop takes the first job out of a line that is not empty.
func (l *line) pop(tx *Tx) store.ID {
	for len(l.front) < len(job.None) {
		l.frontPage++
		if l.frontPage > l.lastTicket/linePage || tx.Err != nil {
			l.length, l.front = 0, nil // Its pages were removed by hand.
			return job.None
		}
		r := tx.Record(l.pageKey(l.frontPage))
		if !r.Exists && !r.Dirty() {
			l.skipEmptyPages(tx)
		}
		l.front = r.Value
		r.Delete()
	}
	id := store.ID(l.front)
	l.front = l.front[len(id):]
	l.length--
	return id
}

// skipEmptyPages jumps over pages whose jobs were all cancelled.
func (l *line) skipEmptyPages(tx *Tx) {
	prefix, next := linePrefix(l.gate), l.pageKey(l.lastTicket/linePage+1)
	if found := tx.Scan(prefix, l.pageKey(l.frontPage), 1); len(found) > 0 {
		next = found[0].Key
	}
	if written := tx.Written(prefix); len(written) > 0 { // The scan does not see these.
		next = min(next, written[0])
	}
	if number, err := strconv.ParseInt(next[len(prefix):], 16, 64); err == nil {
		l.frontPage = max(l.frontPage, number-1)
	}
}
