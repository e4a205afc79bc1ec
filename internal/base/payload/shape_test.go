package payload

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

type (
	Left  struct{ Tie, Deep, Tagged int }
	Right struct {
		Tie   int
		Other int `json:"Tagged"`
	}
	knot struct {
		Left
		*Right
		Deep    string
		Skipped int `json:"-"`
		Quoted  int `json:"q,string"`
		Next    *knot
		List    []knot
		Map     map[string]knot
		Any     any
		Raw     json.RawMessage
		Ratio   float64
		Flag    bool
		Address netip.Addr
		When    time.Time
	}
)

// What the shape refuses at a call, a handler would refuse too. And it finds each
// unknown field that the decoder does.
func TestAShapeAgreesWithTheDecoder(t *testing.T) {
	names := rapid.SampledFrom(strings.Fields("Tie Deep deep Tagged Other Skipped - q Next List Map Any Raw Ratio Flag Address When Left Right x"))
	var value func(depth int) *rapid.Generator[any]
	value = func(depth int) *rapid.Generator[any] {
		leaf := rapid.SampledFrom([]any{nil, 1, 1.5, "1", true, "::1"})
		if depth == 0 {
			return leaf
		}
		return rapid.OneOf(leaf, rapid.SliceOfN(value(depth-1), 0, 1).AsAny(), rapid.MapOfN(names, value(depth-1), 0, 2).AsAny())
	}
	shape, objects := ShapeOf[knot](), rapid.MapOfN(names, value(3), 1, 1)
	rapid.Check(t, func(t *rapid.T) {
		for range 30 {
			data, _ := json.Marshal(objects.Draw(t, "object"))
			decoder := newScanner(data)
			decoder.DisallowUnknownFields()
			want, got := decoder.Decode(new(knot)), shape.Check(data)
			if got != nil && want == nil || got == nil && want != nil && strings.Contains(want.Error(), "unknown field") {
				t.Fatalf("%s: the shape says %v, and the decoder %v", data, got, want)
			}
		}
	})
}

func TestValuesThatATypeCannotHoldAreNamed(t *testing.T) {
	shape := ShapeOf[struct {
		Small uint8
		Large int64
		When  time.Time
	}]()
	for data, want := range map[string]string{
		`{"Small": 256}`: `"Small" is not within`, `{"Small": -1}`: "uint8", `{"Large": 99999999999999999999}`: "int64", `{"When": "2030-01-31"}`: `"When" is not a time`,
		`{"Small": 255, "Large": -9223372036854775808, "When": "2030-01-31T08:00:00+01:00"}`: "<nil>",
	} {
		if err := shape.Check([]byte(data)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gave %v, want %s", data, err, want)
		}
	}
}

func TestAListIsNotCutToFitAnArray(t *testing.T) {
	var point struct{ At [2]int }
	if err := StrictDecoder[struct{ At [2]int }]()([]byte(`{"At": [1, 2, 3]}`), &point); err == nil || !strings.Contains(err.Error(), `"At" has 3 items`) {
		t.Errorf("the error is %v", err)
	}
}

func TestNothingOfOneDecodingReachesTheNext(t *testing.T) {
	decode := StrictDecoder[int]()
	for _, before := range []string{"1", "1 ", "1 2", "[", `"a"`} {
		var n int
		_ = decode([]byte(before), &n)
		if err := decode([]byte("34"), &n); err != nil || n != 34 {
			t.Errorf("after %q, 34 gave %d and the error %v", before, n, err)
		}
	}
}
