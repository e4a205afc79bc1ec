package lifecycle

import (
	"fmt"
	"slices"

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

func (e *Event) fields(c *codec) {
	number(c, 1, &e.Time)
	number(c, 2, &e.State)
	text(c, 3, &e.Reason)
	text(c, 4, &e.Stack)
	text(c, 5, &e.Server)
}

const (
	historyHead = 10 // events kept from the start
	historyKept = 98 // which leaves room for the mark of a gap and a running attempt
)

// history keeps events encoded, since most are written and never read.
type history struct {
	events []byte
	total  int // also those dropped
}

func (h *history) add(e Event) {
	if h.total >= historyKept {
		events := h.decode()
		if len(events) > historyHead {
			events = slices.Delete(events, historyHead, historyHead+1)
		}
		var c codec
		list(&c, 1, &events, (*Event).fields)
		h.events = c.buf
	}
	event := codec{buf: make([]byte, 0, 16+len(e.Reason)+len(e.Stack)+len(e.Server))}
	e.fields(&event)
	all := codec{buf: slices.Grow(slices.Clip(h.events), 4+len(event.buf))}
	all.frame(1, event.buf)
	h.events = all.buf
	h.total++
}

func (h *history) decode() []Event {
	var events []Event
	c := reader(h.events)
	list(&c, 1, &events, (*Event).fields)
	return events
}

// History returns the job's changes, oldest first.
func (j *Job) History() []Event {
	events := j.history.decode()
	if dropped := j.history.total - len(events); dropped > 0 && len(events) > historyHead {
		gap := Event{Time: events[historyHead].Time, Reason: fmt.Sprintf("%d entries left out", dropped)}
		events = slices.Insert(events, historyHead, gap)
	}
	if j.State == Running {
		// A claim writes only columns; the outcome records it.
		events = append(events, Event{Time: j.Changed, State: Running})
	}
	return events
}
