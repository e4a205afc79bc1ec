package cli

import (
	"errors"
	"strings"
	"time"

	"github.com/errand/errand/internal/engine/lifecycle"
	"github.com/errand/errand/internal/front/notation"
)

// A parsed is a flag that a function reads.
type parsed[T any] struct {
	value *T
	parse func(string) (T, error)
}

func flagOf[T any](value *T, parse func(string) (T, error)) parsed[T] { return parsed[T]{value, parse} }

func (parsed[T]) String() string { return "" }
func (parsed[T]) Type() string   { return "value" }

func (p parsed[T]) Set(text string) (err error) {
	if *p.value, err = p.parse(text); err != nil {
		return errors.New(lifecycle.Message(err))
	}
	return nil
}

// listOf is a flag that may be repeated, or hold several items with commas between.
func listOf[T any](items *[]T, parse func(string) (T, error)) parsed[[]T] {
	return flagOf(items, func(text string) ([]T, error) {
		more, err := parseEach(strings.Split(text, ","), parse)
		return append(*items, more...), err
	})
}

func parseEach[T any](texts []string, parse func(string) (T, error)) (items []T, err error) {
	items = make([]T, len(texts))
	for i, text := range texts {
		if items[i], err = parse(strings.TrimSpace(text)); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// parseText refuses an empty value, which an unset shell variable gives and which would widen a filter.
func parseText(text string) (string, error) {
	if text == "" {
		return "", errors.New("it is empty")
	}
	return text, nil
}

func parseTime(text string) (time.Time, error) { return notation.Time(text, time.Local) }
func parsePast(text string) (time.Time, error) { return notation.Past(text, time.Local) }
