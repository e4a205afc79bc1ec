package config

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
)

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

// keepAsText does the same for attributes. In a string, tint lets escape codes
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
