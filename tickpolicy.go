package errand

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Missed is a policy for missed ticks: one of the constants or, if positive, how
// many of the latest ones run, in order, up to 1,000. As text it is "once", "skip"
// or that number.
type Missed int

// The policies for missed ticks.
const (
	MissedRunOnce Missed = 0
	MissedSkip    Missed = -1 // a tick that is over 30 s late does not run
)

func (m Missed) String() string {
	switch m {
	case MissedRunOnce:
		return "once"
	case MissedSkip:
		return "skip"
	}
	return strconv.Itoa(int(m))
}

// MarshalText returns the policy as String does.
func (m Missed) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads what String writes, in any case.
func (m *Missed) UnmarshalText(text []byte) error {
	n, err := strconv.Atoi(string(text))
	switch word := strings.ToLower(string(text)); {
	case word == "once":
		*m = MissedRunOnce
	case word == "skip":
		*m = MissedSkip
	case err == nil && n > 0:
		*m = Missed(n)
	default:
		return errors.New("want once, skip, or how many of the latest ticks to run")
	}
	return nil
}

// Overlap is a policy for a tick that comes while the last run is unfinished. As
// text it is "skip", "queue", "replace" or "allow".
type Overlap uint8

// The policies for overlap.
const (
	OverlapSkip    Overlap = iota // record the tick as skipped
	OverlapQueue                  // run it afterwards; skip ticks while one waits
	OverlapReplace                // cancel the last run, and start once it has ended
	OverlapAllow                  // run both
)

var overlapNames = []string{OverlapSkip: "skip", OverlapQueue: "queue", OverlapReplace: "replace", OverlapAllow: "allow"}

func (o Overlap) String() string {
	if int(o) >= len(overlapNames) {
		return strconv.Itoa(int(o))
	}
	return overlapNames[o]
}

// MarshalText returns the policy as String does.
func (o Overlap) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText reads what String writes, in any case.
func (o *Overlap) UnmarshalText(text []byte) error {
	i := slices.Index(overlapNames, strings.ToLower(string(text)))
	if i < 0 {
		return fmt.Errorf("want one of %s", strings.Join(overlapNames, ", "))
	}
	*o = Overlap(i)
	return nil
}
