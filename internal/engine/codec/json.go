package codec

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Sound decodes JSON whose damage must hold nothing up, and so counts as absence.
func Sound[T any](value []byte) (v T, sound bool) {
	if json.Unmarshal(value, &v) != nil {
		return *new(T), false
	}
	return v, true
}

// Over encodes v as JSON that replaces old. It carries along the members of old, at
// any depth, that this version does not know: those that do not survive decoding.
func Over[T any](old []byte, v T) ([]byte, error) {
	encoded, err := json.Marshal(v)
	was, sound := Sound[T](old)
	if err != nil || !sound {
		return encoded, err
	}
	known, err := json.Marshal(was)
	return carry(old, known, encoded), err
}

// carry returns next with the members that old has and known lacks.
func carry(old, known, next json.RawMessage) json.RawMessage {
	switch {
	case bytes.Equal(old, known):
		return next
	case bytes.Equal(known, next):
		return old
	case bytes.HasPrefix(next, []byte("{")):
		return carryMembers(old, known, next)
	case bytes.HasPrefix(next, []byte("[")):
		return carryItems(old, known, next)
	}
	return next
}

func decodeAll[T any](old, known, next []byte) (o, k, n T) {
	o, _ = Sound[T](old)
	k, _ = Sound[T](known)
	n, _ = Sound[T](next)
	return o, k, n
}

func carryMembers(old, known, next []byte) []byte {
	o, k, n := decodeAll[map[string]json.RawMessage](old, known, next)
	for name, value := range o {
		switch {
		case !hasMember(k, name) && !hasMember(n, name):
			n[name] = value
		case k[name] != nil && n[name] != nil:
			n[name] = carry(value, k[name], n[name])
		}
	}
	merged, _ := json.Marshal(n) // Its parts are all JSON.
	return merged
}

// hasMember ignores case, as decoding does.
func hasMember(members map[string]json.RawMessage, name string) bool {
	return members[name] != nil || slices.ContainsFunc(slices.Collect(maps.Keys(members)), func(other string) bool { return strings.EqualFold(other, name) })
}

// carryItems follows the items that are unchanged wherever they have moved, and a
// changed item only if it is the list's one change.
func carryItems(old, known, next []byte) []byte {
	o, k, n := decodeAll[[]json.RawMessage](old, known, next)
	if len(o) != len(k) {
		return next
	}
	changed := 0
	for i := range min(len(k), len(n)) {
		if !bytes.Equal(k[i], n[i]) {
			changed++
		}
	}
	for i, item := range n {
		from := i
		if len(k) != len(n) || changed > 1 {
			from = slices.IndexFunc(k, func(other json.RawMessage) bool { return bytes.Equal(other, item) })
		}
		if from >= 0 {
			n[i] = carry(o[from], k[from], item)
		}
	}
	merged, _ := json.Marshal(n) // Its parts are all JSON.
	return merged
}
