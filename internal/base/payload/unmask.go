package payload

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
)

// Unmask takes JSON that someone edited from Mask(original, names), and puts back each
// secret whose mask was left in its place. A mask anywhere else is an error, so that no
// secret moves into view and no mask is stored. The result is compact.
func Unmask(edited, original []byte, names []string) ([]byte, error) {
	var compact bytes.Buffer
	if err := json.Compact(&compact, edited); err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return compact.Bytes(), nil
	}
	return unmask(compact.Bytes(), compacted(Mask(original, names)), compacted(original), "")
}

// compacted returns nil for text that is not JSON.
func compacted(data []byte) []byte {
	var out bytes.Buffer
	if json.Compact(&out, data) != nil {
		return nil
	}
	return out.Bytes()
}

// maxMaskPath bounds the work, since each level reads all that lies below it.
const maxMaskPath = 200

// unmask works on one value: as it was edited, as it was shown and as it is stored.
func unmask(edited, shown, original []byte, path string) ([]byte, error) {
	switch {
	case !bytes.Contains(edited, []byte(mask)):
		return edited, nil
	case bytes.Equal(edited, shown):
		return original, nil
	case string(edited) == mask:
		return nil, fmt.Errorf("%s holds a secret's mask, but is new or in a part of a list that has changed; give its value", place(path))
	case edited[0] == '"':
		return edited, nil
	}
	if len(path) > maxMaskPath {
		return nil, fmt.Errorf("%s is nested too deeply to keep its secrets; give their values", place(path))
	}
	items, shownItems, originalItems := itemsOf(edited), itemsOf(shown), itemsOf(original)
	isList := edited[0] == '['
	out := []byte{edited[0]}
	for i, it := range items {
		at, within := slices.IndexFunc(shownItems, func(s item) bool { return s.name == it.name }), join(path, cmp.Or(it.name, `""`))
		if isList {
			// Nothing says which item was which once a list has changed, so only one that stands as it did counts.
			at, within = i, fmt.Sprintf("%s[%d]", path, i)
			if len(items) != len(shownItems) || !bytes.Equal(it.value, shownItems[i].value) {
				at = -1
			}
		}
		var was, stored []byte
		if at >= 0 && shown[0] == edited[0] {
			was, stored = shownItems[at].value, originalItems[at].value
		}
		value, err := unmask(it.value, was, stored, within)
		if err != nil {
			return nil, err
		}
		out = append(append(out, it.lead...), value...)
	}
	return append(out, edited[len(edited)-1]), nil
}

// An item is a member of an object or an element of a list.
type item struct {
	name  string
	lead  []byte // the comma and the name before its value
	value json.RawMessage
}

// itemsOf splits compact JSON. Anything but an object or a list has no items.
func itemsOf(data []byte) (items []item) {
	decoder := newScanner(data)
	open, _ := decoder.Token() // without one there are no items
	for (open == json.Delim('{') || open == json.Delim('[')) && decoder.More() {
		var it item
		start := decoder.InputOffset()
		if open == json.Delim('{') {
			key, _ := decoder.Token() // the value's error covers it
			it.name, _ = key.(string)
		}
		if decoder.Decode(&it.value) != nil {
			break
		}
		it.lead = data[start : int(decoder.InputOffset())-len(it.value)]
		items = append(items, it)
	}
	return items
}
