package job

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/store"
)

// Event is one change of a job.
type Event struct {
	Time   store.Time
	State  store.State // 0 marks a gap
	Reason string
	Stack  string
	Server string // where an attempt ran
}

func (e *Event) fields(c *codec.Codec) {
	codec.Number(c, 1, &e.Time)
	codec.Number(c, 2, &e.State)
	codec.Text(c, 3, &e.Reason)
	codec.Text(c, 4, &e.Stack)
	codec.Text(c, 5, &e.Server)
}

const (
	historyHead = 10 // This many events are kept from the start.
	historyKept = 98 // This leaves room for the mark of a gap and a running attempt.
)

// History keeps events encoded, since most are written and never read.
type History struct {
	encoded []byte
	Total   int // also counts those that were dropped
}

// Add records an event, and drops one from the middle of a long history.
func (h *History) Add(e Event) {
	if h.Total >= historyKept {
		events := h.Events()
		if len(events) > historyHead {
			events = slices.Delete(events, historyHead, historyHead+1)
		}
		var c codec.Codec
		codec.List(&c, 1, &events, (*Event).fields)
		h.encoded = c.Buf
	}
	event := codec.Codec{Buf: make([]byte, 0, 16+len(e.Reason)+len(e.Stack)+len(e.Server))}
	e.fields(&event)
	all := codec.Codec{Buf: slices.Grow(slices.Clip(h.encoded), 4+len(event.Buf))}
	all.Frame(1, event.Buf)
	h.encoded = all.Buf
	h.Total++
}

// Events returns the events that are kept, oldest first.
func (h *History) Events() []Event {
	var events []Event
	c := codec.Reader(h.encoded)
	codec.List(&c, 1, &events, (*Event).fields)
	return events
}

// Timeline returns the job's history as people see it, with any gap and a running attempt.
func (j *Job) Timeline() []Event {
	events := j.History.Events()
	if dropped := j.History.Total - len(events); dropped > 0 && len(events) > historyHead {
		gap := Event{Time: events[historyHead].Time, Reason: fmt.Sprintf("%d entries left out", dropped)}
		events = slices.Insert(events, historyHead, gap)
	}
	if j.State == Running {
		// A claim writes only columns; the outcome records it.
		events = append(events, Event{Time: j.Changed, State: Running})
	}
	return events
}

// lastEvent returns the encoding of the latest event.
func (h *History) lastEvent() codec.Codec {
	var last []byte
	for events := codec.Reader(h.encoded); events.Has(1, false); {
		last = events.Take()
	}
	return codec.Reader(last)
}

// LastReason returns the reason of j's latest event.
func (j *Job) LastReason() string {
	var e Event
	c := j.History.lastEvent()
	e.fields(&c)
	return e.Reason
}

// LastError also covers a job that failed with no attempt of its own, such as a batch.
func (j *Job) LastError() string {
	if j.Error != "" || j.State != Failed {
		return j.Error
	}
	return j.LastReason()
}

// Waited returns how long a claimed job had waited for a worker.
func (j *Job) Waited() time.Duration {
	enqueued, event := j.Changed, j.History.lastEvent()
	codec.Number(&event, 1, &enqueued)
	return time.Duration(j.Changed-enqueued) * time.Microsecond
}

// ShownVersion returns j's state and the length of its history.
func (j *Job) ShownVersion() string { return StateName(j.State) + "." + strconv.Itoa(j.History.Total) }

// EventsSince returns the entries of j's history that came after a version of it.
func (j *Job) EventsSince(version string) (events []Event, known bool) {
	_, number, _ := strings.Cut(version, ".")
	total, err := strconv.Atoi(number)
	if err != nil || total < 0 || total > j.History.Total {
		return nil, false
	}
	events = j.History.Events()
	return events[max(0, len(events)-(j.History.Total-total)):], true
}
