package web

import (
	"encoding/json"
	"html"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

// What is copied from a page must mean what was stored.
func FuzzShowJSON(f *testing.F) {
	for _, seed := range []string{
		`1970670598291982290`, `{ "a" : [ ], "b":{},"c":[[1e999,-0.10],null] }`, `["\\","\":","</span>&amp;"]`, "\"\u202e\u0085\x7f\"",
	} {
		f.Add(seed)
	}
	tags := regexp.MustCompile(`<span class="\w+">|</span>`)
	f.Fuzz(func(t *testing.T, data string) {
		meaning := func(text string) (v any) {
			decoder := json.NewDecoder(strings.NewReader(text))
			decoder.UseNumber()
			if err := decoder.Decode(&v); err != nil {
				t.Fatalf("%q: %v", text, err)
			}
			return v
		}
		shown := showJSON([]byte(data))
		text := tags.ReplaceAllString(string(shown.HTML), "")
		if strings.Contains(text, "<") || strings.ContainsFunc(text, hidden) {
			t.Fatalf("%q is shown as %q", data, shown.HTML)
		}
		if json.Valid([]byte(data)) && !shown.Clipped && !reflect.DeepEqual(meaning(html.UnescapeString(text)), meaning(data)) {
			t.Fatalf("%q is shown as %q", data, text)
		}
	})
}
