package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/mattn/go-isatty"
)

// progress tells people on standard error how long work is going. A terminal
// gets one line that changes, and a log a new line now and then. Work that ends
// quickly shows nothing.
type progress struct {
	w        io.Writer
	inPlace  bool
	interval time.Duration
	last     time.Time
	shown    string
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && isatty.IsTerminal(file.Fd())
}

func (o *output) startProgress() *progress {
	p := &progress{w: o.stderr, inPlace: isTerminal(o.stderr), interval: 2 * time.Second, last: time.Now()}
	if p.inPlace {
		p.interval = 200 * time.Millisecond
	}
	if o.noProgress {
		p.w = io.Discard
	}
	return p
}

func (p *progress) showf(format string, args ...any) {
	text := line(clip(fmt.Sprintf(format, args...), maxCell))
	if p.inPlace {
		text = clip(text, 79) // a line that wraps cannot be taken back
	}
	if text == p.shown || time.Since(p.last) < p.interval {
		return
	}
	p.clear()
	p.shown, p.last = text, time.Now()
	if !p.inPlace {
		text += "\n"
	}
	fmt.Fprint(p.w, text)
}

// clear makes room for other output.
func (p *progress) clear() {
	if p.inPlace && p.shown != "" {
		fmt.Fprint(p.w, "\r", strings.Repeat(" ", utf8.RuneCountInString(p.shown)), "\r")
		p.shown = ""
	}
}
