package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lmittmann/tint"
	"github.com/mattn/go-isatty"
	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/errand/errand/host"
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
	const everything = slog.Level(math.MinInt32) // The levelFilter in front decides what is logged.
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

// A consoleHandler stops messages, which tint writes raw, from forging lines or
// driving the terminal.
type consoleHandler struct{ slog.Handler }

func (h consoleHandler) Handle(ctx context.Context, record slog.Record) error {
	record.Message = printable(record.Message)
	return h.Handler.Handle(ctx, record)
}

func (h consoleHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return consoleHandler{h.Handler.WithAttrs(attrs)}
}

func (h consoleHandler) WithGroup(name string) slog.Handler {
	return consoleHandler{h.Handler.WithGroup(name)}
}

// keepAsText stops attributes from forging lines or driving the terminal. In a string, tint lets escape codes
// through (even ones spelt \x1b) and drops what follows invalid UTF-8, but it
// always quotes bytes in full.
func keepAsText(_ []string, attr slog.Attr) slog.Attr {
	if !isPrintable(attr.Key) || strings.Contains(attr.Key, `\`) {
		attr.Key = strings.ReplaceAll(printable(attr.Key), `\`, "%")
	}
	var text string
	switch value := attr.Value.Any().(type) {
	case string:
		text = value
	case []byte, slog.Level:
		return attr
	default:
		if attr.Value.Kind() == slog.KindAny {
			text = fmt.Sprintf("%+v", value)
		}
	}
	if !isPrintable(text) || strings.Contains(text, `\x1b`) {
		attr.Value = slog.AnyValue([]byte(text))
	}
	return attr
}

// LogFile holds the settings of a log file that is rotated by size. One process
// at a time may write to it.
type LogFile struct {
	Path      string        `help:"also log to this file"`
	Format    Format        `help:"console or json, if not as logging.format"`
	MaxSizeMB uint16        `help:"size at which the file is rotated; 100 if not set"`
	MaxFiles  uint16        `help:"rotated files to keep; 10 if not set"`
	MaxAge    time.Duration `help:"delete rotated files that are older, in whole days"`
	Compress  bool          `help:"gzip rotated files"`
}

func (f LogFile) open() (*rotatingFile, error) {
	path, err := filepath.Abs(f.Path)
	if err != nil {
		return nil, err
	}
	// Rotation renames whatever is at the path, and lumberjack does so at once to
	// anything that it cannot open.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", printable(f.Path))
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, err
	}
	if err := touchAndSync(path); err != nil {
		return nil, err
	}
	const day = 24 * time.Hour
	return &rotatingFile{file: &lumberjack.Logger{
		Filename:   path,
		MaxSize:    int(cmp.Or(f.MaxSizeMB, 100)),
		MaxBackups: int(cmp.Or(f.MaxFiles, 10)),
		MaxAge:     int(max(0, f.MaxAge+day-1) / day),
		Compress:   f.Compress,
	}}, nil
}

// A rotatingFile remembers a failed write, since slog discards the error.
type rotatingFile struct {
	file *lumberjack.Logger

	mu  sync.Mutex
	err error
}

func (r *rotatingFile) Write(record []byte) (int, error) {
	n, err := r.file.Write(record)
	if err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.err == nil {
			r.err = fmt.Errorf("records are missing from the log file: %w", err)
			fmt.Fprintln(os.Stderr, r.err)
		}
	}
	return n, err
}

func (r *rotatingFile) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return errors.Join(r.err, r.file.Close(), touchAndSync(r.file.Filename))
}

func touchAndSync(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// A Level is the least severity that is logged. As text it is trace, debug,
// info, warn, error, critical or none, in any case; .NET's Information and
// Warning work too.
type Level slog.Level

var levelNames = map[string]slog.Level{
	"trace":       slog.LevelDebug - 4,
	"debug":       slog.LevelDebug,
	"info":        slog.LevelInfo,
	"information": slog.LevelInfo,
	"warn":        slog.LevelWarn,
	"warning":     slog.LevelWarn,
	"error":       slog.LevelError,
	"critical":    slog.LevelError + 4,
	"none":        math.MaxInt32,
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (l *Level) UnmarshalText(text []byte) error {
	level, ok := levelNames[strings.ToLower(strings.TrimSpace(string(text)))]
	if !ok {
		return errors.New("want trace, debug, info, warn, error, critical or none")
	}
	*l = Level(level)
	return nil
}

// Levels holds a level for each service by name, and under "default" the level
// for everything else, which is otherwise info. A name also covers the services
// that continue it after a dot or a slash; the longest name wins. In settings,
// a single level stands for the default.
type Levels map[string]Level

const defaultLevelKey = "default"

var levelsType = reflect.TypeFor[Levels]()

func (l Levels) folded() Levels {
	folded := make(Levels, len(l))
	// Lower case sorts last, so a level from settings beats a default spelt otherwise.
	for _, name := range slices.Sorted(maps.Keys(l)) {
		folded[fold(name)] = l[name]
	}
	return folded
}

// of returns the level of a service. The names in l must be folded.
func (l Levels) of(service string) slog.Level {
	for name := fold(service); name != ""; name = name[:max(0, strings.LastIndexAny(name, "./"))] {
		if level, ok := l[name]; ok {
			return slog.Level(level)
		}
	}
	return slog.Level(l[defaultLevelKey])
}

// A levelFilter changes its level when a logger is given the name of a service.
type levelFilter struct {
	slog.Handler
	levels  Levels
	level   slog.Level
	grouped bool // An attribute inside a group does not name a service.
}

func (f levelFilter) Enabled(_ context.Context, level slog.Level) bool { return level >= f.level }

func (f levelFilter) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, attr := range attrs {
		if attr.Key == host.ServiceKey && !f.grouped {
			f.level = f.levels.of(attr.Value.String())
		}
	}
	f.Handler = f.Handler.WithAttrs(attrs)
	return f
}

func (f levelFilter) WithGroup(name string) slog.Handler {
	f.Handler, f.grouped = f.Handler.WithGroup(name), true
	return f
}
