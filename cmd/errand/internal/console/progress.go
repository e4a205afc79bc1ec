package console

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/mattn/go-isatty"
)

// Progress tells people on standard error how a long task is going. A terminal
// gets one line that changes, and a log a new line now and then. Work that ends
// quickly shows nothing.
type Progress struct {
	w        io.Writer
	inPlace  bool
	interval time.Duration
	last     time.Time
	shown    string
}

// IsTerminal reports whether a reader or a writer is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && isatty.IsTerminal(file.Fd())
}

// StartProgress begins a report, which the caller must clear.
func (o *Output) StartProgress() *Progress {
	p := &Progress{w: o.stderr, inPlace: IsTerminal(o.stderr), interval: 2 * time.Second, last: time.Now()}
	if p.inPlace {
		p.interval = 200 * time.Millisecond
	}
	if o.NoProgress {
		p.w = io.Discard
	}
	return p
}

// Showf shows a new text, unless the last one is too recent.
func (p *Progress) Showf(format string, args ...any) {
	text := Line(Clip(fmt.Sprintf(format, args...), MaxCell))
	if p.inPlace {
		text = Clip(text, 79) // A line that wraps cannot be erased.
	}
	if text == p.shown || time.Since(p.last) < p.interval {
		return
	}
	p.Clear()
	p.shown, p.last = text, time.Now()
	if !p.inPlace {
		text += "\n"
	}
	fmt.Fprint(p.w, text)
}

// Clear makes room for other output.
func (p *Progress) Clear() {
	if p.inPlace && p.shown != "" {
		fmt.Fprint(p.w, "\r", strings.Repeat(" ", utf8.RuneCountInString(p.shown)), "\r")
		p.shown = ""
	}
}

// ShowStage shows how far an export or an import has come.
func (p *Progress) ShowStage(stage string, items int) {
	p.Showf("%s: %s", stage, Count(items, "item"))
}
