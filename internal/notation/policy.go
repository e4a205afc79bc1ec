package notation

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/errand/errand"
)

// Overlap is an [errand.Overlap] that is written as a word.
type Overlap errand.Overlap

// OverlapNames has the word for each policy.
var OverlapNames = []string{
	errand.OverlapSkip: "skip", errand.OverlapQueue: "queue", errand.OverlapReplace: "replace", errand.OverlapAllow: "allow",
}

func (o Overlap) String() string { return OverlapNames[o] }

// MarshalText implements encoding.TextMarshaler.
func (o Overlap) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (o *Overlap) UnmarshalText(text []byte) error {
	i := slices.Index(OverlapNames, strings.ToLower(string(text)))
	if i < 0 {
		return fmt.Errorf("want one of %s", strings.Join(OverlapNames, ", "))
	}
	*o = Overlap(i)
	return nil
}

// Missed is an [errand.Missed] that is written as once, skip or a number.
type Missed errand.Missed

func (m Missed) String() string {
	switch errand.Missed(m) {
	case errand.MissedRunOnce:
		return "once"
	case errand.MissedSkip:
		return "skip"
	}
	return strconv.Itoa(int(m))
}

// MarshalText implements encoding.TextMarshaler.
func (m Missed) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Missed) UnmarshalText(text []byte) error {
	n, err := strconv.Atoi(string(text))
	switch word := strings.ToLower(string(text)); {
	case word == "once":
		*m = Missed(errand.MissedRunOnce)
	case word == "skip":
		*m = Missed(errand.MissedSkip)
	case err == nil && n > 0:
		*m = Missed(n)
	default:
		return errors.New("want once, skip, or how many of the latest ticks to run")
	}
	return nil
}
