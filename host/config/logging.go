package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"runtime"
	"strings"

	"github.com/lmittmann/tint"
	"github.com/mattn/go-isatty"
)

// Logging holds the settings of a logger; make it a field of a program's
// settings. The zero value logs readable lines to standard error, from info up.
type Logging struct {
	LogLevel Levels `help:"trace, debug, info, warn, error, critical or none"`
	Format   Format `help:"console or json"`
	Output   Output `help:"stderr, stdout or none"`
	File     LogFile
}

// A Format is the way in which log records are written.
type Format string

// The formats. The zero value means FormatConsole.
const (
	FormatConsole Format = "console" // a line for people, in colour on a terminal
	FormatJSON    Format = "json"    // an object on each line
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (f *Format) UnmarshalText(text []byte) error { return choose(f, text, FormatConsole, FormatJSON) }

// An Output is the standard stream that log records go to.
type Output string

// The outputs. The zero value means OutputStderr.
const (
	OutputStderr Output = "stderr"
	OutputStdout Output = "stdout"
	OutputNone   Output = "none"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (o *Output) UnmarshalText(text []byte) error {
	return choose(o, text, OutputStderr, OutputStdout, OutputNone)
}

func choose[T ~string](target *T, text []byte, choices ...T) error {
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
		if strings.EqualFold(strings.TrimSpace(string(text)), names[i]) {
			*target = choice
			return nil
		}
	}
	return errors.New("want one of " + strings.Join(names, ", "))
}

// Open returns the logger that the settings describe. It fails if the log file
// cannot be written. Records are not buffered, so a crash loses none. Call
// closeLog at exit: it syncs the file and returns the first write that failed.
func (l Logging) Open() (logger *slog.Logger, closeLog func() error, err error) {
	var handlers []slog.Handler
	if l.Output != OutputNone {
		stream := os.Stderr
		if l.Output == OutputStdout {
			stream = os.Stdout
		}
		handlers = append(handlers, l.Format.handler(stream, wantsColour(stream)))
	}
	closeLog = func() error { return nil }
	if l.File.Path != "" {
		file, err := l.File.open()
		if err != nil {
			return nil, nil, fmt.Errorf("cannot open the log file: %w", err)
		}
		handlers = append(handlers, cmp.Or(l.File.Format, l.Format).handler(file, false))
		closeLog = file.Close
	}
	levels := l.LogLevel.folded()
	return slog.New(levelFilter{Handler: slog.NewMultiHandler(handlers...), levels: levels, level: levels.of("")}), closeLog, nil
}

func (f Format) handler(w io.Writer, colour bool) slog.Handler {
	const everything = slog.Level(math.MinInt32) // the levelFilter in front decides
	if f == FormatJSON {
		return slog.NewJSONHandler(w, &slog.HandlerOptions{Level: everything})
	}
	return consoleHandler{tint.NewTextHandler(w, &tint.Options{
		Level: everything, NoColor: !colour, TimeFormat: "2006-01-02 15:04:05.000Z07:00", ReplaceAttr: keepAsText,
	})}
}

// The classic Windows console shows colour codes as they are.
func wantsColour(stream *os.File) bool {
	return runtime.GOOS != "windows" && isatty.IsTerminal(stream.Fd()) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}
