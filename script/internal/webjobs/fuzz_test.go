package webjobs

import (
	"slices"
	"strings"
	"testing"
)

func FuzzArguments(f *testing.F) {
	for _, seed := range []string{"", `a "b c" d`, `a\\\"b "" c\ "d""e`, `"a\\" \`, "\xff\t\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		args := SplitArguments(text)
		var line strings.Builder
		for _, arg := range args {
			line.WriteByte('"')
			for part := range strings.SplitSeq(arg, `"`) {
				// Backslashes are doubled before a quote.
				line.WriteString(part + part[len(strings.TrimRight(part, `\`)):] + `\"`)
			}
			quoted := strings.TrimSuffix(line.String(), `\"`)
			line.Reset()
			line.WriteString(quoted + `" `)
		}
		if again := SplitArguments(line.String()); !slices.Equal(again, args) {
			t.Fatalf("%q splits into %q, but quoted as %q into %q", text, args, line.String(), again)
		}
	})
}
