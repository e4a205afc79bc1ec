package payload

import (
	"strings"
	"testing"
)

func TestUnmaskKeepsSecretsInTheirPlaces(t *testing.T) {
	const original = `{"id": 1970670598291982290, "Key": {"a": "s1"}, "to": {"key": "s2", "host": "a"},
		"cards": [{"n": 1, "key": "s3"}, {"n": 2, "key": "s4"}], "stars": "********"}`
	shown := string(compacted(Mask([]byte(original), []string{"key"})))
	for _, c := range []struct{ from, to, refusal string }{
		{"", "", ""},
		{"290", "291", ""},
		{`"host":"a"`, `"host":"b","more":[1e400]`, ""},
		{`"id":1970670598291982290`, `"id":"********"`, `"id"`},
		{`"Key":`, `"note":`, `"note"`},
		{`"to":`, `"from":`, `"from.key"`},
		{`"n":1`, `"n":2`, `"cards[0].key"`},
		{`{"n":1,"key":"********"},`, ``, `"cards[0].key"`},
		{`"stars":"********"`, `"stars":["********"]`, `"stars[0]"`},
		{`"stars":"********"`, `"stars":` + strings.Repeat("[", 9000) + mask + strings.Repeat("]", 9000), "too deeply"},
	} {
		got, err := Unmask([]byte(strings.Replace(shown, c.from, c.to, 1)), []byte(original), []string{"key"})
		want := strings.Replace(string(compacted([]byte(original))), c.from, c.to, 1)
		if c.refusal == "" && (err != nil || string(got) != want) || c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("with %.60s for %s: got %s, %v", c.to, c.from, got, err)
		}
	}
	for edited, want := range map[string]string{mask: `"s1"`, `"new"`: `"new"`, `{"key": "new"}`: `{"key":"new"}`} {
		if got, err := Unmask([]byte(edited), []byte(`"s1"`), []string{"key"}); err != nil || string(got) != want {
			t.Errorf("%s for a string that was masked whole: got %s, %v", edited, got, err)
		}
	}
}
