package stall

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// leftoverLimit is how long net/http may wait for a body that the handler left unread.
	leftoverLimit = 10 * time.Second
	// pieceSize is how much of an answer a client must take within the limit.
	pieceSize = 32 << 10
)

// Limit returns a handler that waits at most read for more of a request's body,
// and at most write for the client to take more of the answer. These replace the
// server's ReadTimeout and WriteTimeout, except that zero leaves that side alone.
// A deadline that next sets through [http.ResponseController] replaces both.
//
// A request that is answered before its body has been read gets the answer at
// once, and its connection is closed. Any wrapper around the ResponseWriter must
// have an Unwrap method, or no wait can be bounded.
func Limit(next http.Handler, read, write time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		limited := &writer{
			ResponseWriter: w, control: control,
			reads:  deadline{limit: read, set: control.SetReadDeadline},
			writes: deadline{limit: write, set: control.SetWriteDeadline},
		}
		limited.reads.clear()
		limited.writes.clear()
		if original := r.Body; original != nil && original != http.NoBody {
			// On a copy of r, net/http would not find a form's temporary files to remove them.
			r.Body = &body{ReadCloser: original, writer: limited}
			defer func() { r.Body = original }()
			limited.leftover.Store(r.ProtoMajor == 1) // HTTP/2 does not wait for an unread body.
		}
		defer limited.finish()
		next.ServeHTTP(limited, r)
	})
}

// A deadline is that of one direction. It is set only during a wait, because
// HTTP/2 ends a stream at its deadline even while the handler is at work.
type deadline struct {
	limit time.Duration
	set   func(time.Time) error

	mu sync.Mutex
	// released says that the handler has taken the deadline over, or has returned.
	released bool
}

func (d *deadline) start() { d.update(time.Now().Add(d.limit)) }
func (d *deadline) clear() { d.update(time.Time{}) }

func (d *deadline) update(t time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.limit > 0 && !d.released {
		_ = d.set(t) // It fails only where there is no wait to bound.
	}
}

func (d *deadline) release() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.released = true
}

type body struct {
	io.ReadCloser
	writer *writer
	ended  atomic.Bool
}

func (b *body) Read(p []byte) (int, error) {
	// After the end, net/http reads on to notice a hang-up, and a deadline would look like one.
	if !b.ended.Load() {
		b.writer.reads.start()
		defer b.writer.reads.clear()
	}
	n, err := b.ReadCloser.Read(p)
	if err == io.EOF {
		b.end()
	}
	return n, err
}

// Close waits too, since net/http reads what is left.
func (b *body) Close() error {
	if !b.ended.Load() {
		b.writer.reads.start()
		defer b.writer.reads.clear()
	}
	defer b.end()
	return b.ReadCloser.Close()
}

func (b *body) end() {
	b.ended.Store(true)
	b.writer.leftover.Store(false)
}

// writer has the optional methods of net/http's own, which handlers assert.
type writer struct {
	http.ResponseWriter
	control       *http.ResponseController
	reads, writes deadline
	// leftover says that net/http would wait for the rest of the body.
	leftover atomic.Bool
	answered bool
}

// beginAnswer keeps net/http from waiting for the body before it sends the header.
func (w *writer) beginAnswer() {
	if !w.answered && w.leftover.Load() && w.reads.limit > 0 {
		w.Header().Set("Connection", "close")
	}
	w.answered = true
}

// finish bounds what net/http does once the handler has returned.
func (w *writer) finish() {
	w.beginAnswer()
	w.writes.start()
	w.writes.release()
	w.reads.release()
	if w.leftover.Load() && w.reads.limit > 0 {
		_ = w.reads.set(time.Now().Add(min(w.reads.limit, leftoverLimit)))
	}
}

func (w *writer) WriteHeader(status int) {
	if status >= http.StatusOK {
		w.beginAnswer()
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *writer) Write(p []byte) (written int, err error) {
	w.beginAnswer()
	if len(p) == 0 {
		return w.ResponseWriter.Write(p)
	}
	defer w.writes.clear()
	for piece := range slices.Chunk(p, pieceSize) {
		w.writes.start()
		n, err := w.ResponseWriter.Write(piece)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (w *writer) FlushError() error {
	w.beginAnswer()
	w.writes.start()
	defer w.writes.clear()
	return w.control.Flush()
}

func (w *writer) Flush() { _ = w.FlushError() } // After an error, the next write fails too.

func (w *writer) SetReadDeadline(t time.Time) error {
	w.reads.release()
	return w.reads.set(t)
}

func (w *writer) SetWriteDeadline(t time.Time) error {
	w.writes.release()
	return w.writes.set(t)
}

func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := w.control.Hijack()
	if err == nil {
		w.reads.release()
		w.writes.release()
		w.leftover.Store(false)
	}
	return conn, buffers, err
}

func (w *writer) CloseNotify() <-chan bool {
	if notifier, ok := w.ResponseWriter.(interface{ CloseNotify() <-chan bool }); ok {
		return notifier.CloseNotify()
	}
	return nil
}

func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }
