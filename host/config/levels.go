package config

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/errand/errand/host"
)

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

// of needs the names in l to be folded.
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
	grouped bool // an attribute inside a group is not the host's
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
