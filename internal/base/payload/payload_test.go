package payload

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

type (
	Hidden struct{ _ int }
	Login  struct {
		User     string
		Password string `json:"pw"`
	}
	tree []tree
)

func TestOpaque(t *testing.T) {
	for i, opaque := range []bool{Opaque[Hidden](), Opaque[*Hidden](), Opaque[map[string][]Hidden](), Opaque[struct{ Hidden }]()} {
		if !opaque {
			t.Errorf("type %d would lose all its data, and is not found out", i)
		}
	}
	for i, opaque := range []bool{
		Opaque[struct{}](), Opaque[int](), Opaque[any](), Opaque[[]time.Time](), Opaque[struct{ time.Time }](), Opaque[struct{ *Login }](), Opaque[tree](),
	} {
		if opaque {
			t.Errorf("type %d keeps its data, and is refused", i)
		}
	}
}

func TestSecrets(t *testing.T) {
	type args struct {
		Login  `errand:"secret"`
		Plain  string
		Nested map[string][]*struct {
			Key string `json:"key,omitempty" errand:"secret"`
		}
		Next *args
	}
	if got, want := Secrets[args](), []string{"User", "key", "pw"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestMaskKeepsAllOtherBytes(t *testing.T) {
	for data, want := range map[string]string{
		`{ "n": 1970670598291982290, "Key" :  {"a":1} }`: `{ "n": 1970670598291982290, "Key" :  "********" }`,
		`["key",{"\u006bey":1,"key":2}]`:                 `["key",{"\u006bey":"********","key":"********"}]`,
		`{"key":"cut short`:                              `"********"`,
	} {
		if got := Mask([]byte(data), []string{"key"}); string(got) != want {
			t.Errorf("%s became %s, want %s", data, got, want)
		}
	}
}

// masked does to a decoded value what Mask does to its text.
func masked(v any, name string) any {
	switch v := v.(type) {
	case []any:
		for i := range v {
			v[i] = masked(v[i], name)
		}
	case map[string]any:
		for key := range v {
			v[key] = masked(v[key], name)
			if strings.EqualFold(key, name) {
				v[key] = "********"
			}
		}
	}
	return v
}

func FuzzMask(f *testing.F) {
	for _, seed := range []string{
		`{"key":"s"}`, `[{"a":{"KEY":[1,{"key":2}]}},"key"]`, ` {"\u212aey" : 1e999 , "b":null} `, `{"key":`, `{"a":1}{"key":2}`, `{1:2}`, `"key"`, ``,
	} {
		f.Add([]byte(seed), "key")
	}
	f.Fuzz(func(t *testing.T, data []byte, name string) {
		before := bytes.Clone(data)
		out := Mask(data, []string{name})
		if !bytes.Equal(data, before) {
			t.Fatal("the input was changed")
		}
		if !json.Valid(data) || bytes.TrimSpace(data)[0] == '"' {
			if string(out) != mask {
				t.Fatalf("%q is a lone string or not JSON, and is shown as %q", data, out)
			}
			return
		}
		var original, got any
		if Decode(data, &original) != nil || !json.Valid(out) || Decode(out, &got) != nil || !reflect.DeepEqual(got, masked(original, name)) {
			t.Fatalf("%s became %s", data, out)
		}
	})
}
