package job

import (
	"bytes"
	"encoding/hex"
	"reflect"
	"slices"
	"testing"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/store"
)

// fullDetails has every stored field set, most of them to their tag.
func fullDetails() Details {
	d := Details{
		Policy: Policy{
			Attempts: 2, BackoffFirst: 3, BackoffMost: 4, Timeout: 5, Keep: 6, KeepLast: 7, AtMostOnce: true,
			LimitKey: "9", LimitN: 10, StrictOrder: true, RateKey: "12", RateN: 13, RatePer: 14,
			OnFailure: "15", OnEnd: "16", Secrets: []string{"17", ""}, Headers: []Header{{"18", "v"}},
		},
		Created: 1_800_000_000_000_000, Delay: 19, NotBefore: 20, Failures: 21, Losses: 22, Error: "23", Result: []byte("24"),
		Progress: Progress{-25, 26, "27"}, Cancelling: "28", Erasing: true, Unresolved: true, CopyOf: store.ID{31},
		Log:            LogIndex{34, []byte("\x02\x07\x0435"), []LogBlock{{36, 1}}},
		IdempotencyKey: "37", UniqueKey: "38", UniqueFor: 39, DebounceKey: "40", DebounceLongest: 41, DuplicateOf: store.ID{42},
		Parents: []Parent{{ID: store.ID{43}, When: OnEnd, Met: true}}, SkippedBy: store.ID{44},
		HasChildren: true, HasSteps: true, Propagating: true, HoldsSlot: true, HoldsToken: true, Ticket: 50,
		Schedule: "51", Tick: 52, Batch: store.ID{53}, IsBatch: true,
		Members: Members{Open: true, Total: 56, Succeeded: 57, Failed: 58, Cancelled: 59, Skipped: 60, Propagating: 61, Action: 1},
	}
	d.History.Add(Event{1, Failed, "reason", "stack", "server"})
	return d
}

// storedDetails is in users' stores. A new field adds to its end, and nothing else may change.
const storedDetails = "" +
	"01018080c489e5c5b206020403060408050a060c070e080902390a140b0c0431320d1a0e1c0f043135100431361108010431371100120e01" +
	"04313802027613261428152a162c170432331804323419311a341b0432371c0432381d1e1f1f000000000000000000000000000000203a01" +
	"3601020222030c726561736f6e040a737461636b050c73657276657221022244230a02070433352408014802022504333726043338274e28" +
	"04343029522a2a0000000000000000000000000000002b28012b0000000000000000000000000000000204032c2c00000000000000000000" +
	"00000000002d2e2f3031326433043531346835350000000000000000000000000000003637387039723a743b763c783d7a3e02"

func TestTheStoredFormOfDetailsIsFixed(t *testing.T) {
	want := fullDetails()
	if got := hex.EncodeToString(want.encode()); got != storedDetails {
		t.Fatalf("the stored form is now\n%s", got)
	}
	var got Details
	err := got.decode(want.encode())
	if len(got.unknown) == 0 {
		got.unknown = nil
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, %v", got, err)
	}
}

func TestFieldsOfALaterVersionSurviveARewrite(t *testing.T) {
	later := codec.Codec{}
	codec.Text(&later, 200, new("from the future"))
	codec.Number(&later, 201, new(7))
	j := Load(store.Job{State: Scheduled, Version: 1, Meta: append((&Details{Created: 1}).encode(), later.Buf...)})
	j.State = Enqueued
	j.Schedule = "a field with a high tag"
	if again := Load(j.Stored()); again.State != Enqueued || again.Schedule != j.Schedule || !bytes.Equal(again.unknown, later.Buf) {
		t.Errorf("after a rewrite: %+v", again)
	}
}

func FuzzDetails(f *testing.F) {
	full := new(fullDetails()).encode()
	for _, seed := range [][]byte{full, full[:len(full)/2], nil, {detailsFormat}, {detailsFormat, 23, 0xff, 0xff, 0x7f}, {detailsFormat, 200, 1}, {9}} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, meta []byte) {
		j := Load(store.Job{State: Retrying, Meta: meta})
		j.Timeline()
		// Only a tag that is out of order could be read as a known one after a rewrite.
		if j.Damaged || len(j.unknown) > 0 && j.unknown[0] < 128 {
			return
		}
		once := j.encode()
		if again := Load(store.Job{Meta: once}); again.Damaged || !bytes.Equal(again.encode(), once) {
			t.Fatalf("%x was rewritten as %x, which reads as %+v", meta, once, again)
		}
	})
}

func FuzzDrafts(f *testing.F) {
	full := &Job{Details: fullDetails(), Job: store.Job{
		ID: store.ID{1}, Lane: store.Lane{Queue: "q", Kind: "k"}, Priority: -4, Labels: []string{"tag:t"}, Args: []byte("{}"),
	}}
	two := EncodeDrafts([]*Job{full, {}})
	if drafts, err := DecodeDrafts(two); err != nil || !reflect.DeepEqual(drafts[0].Stored(), full.Stored()) {
		f.Fatalf("read %+v, %v", drafts, err)
	}
	for _, seed := range [][]byte{two, two[:len(two)/2], nil, {1, 0}} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		drafts, err := DecodeDrafts(encoded)
		if err != nil || slices.ContainsFunc(drafts, func(j *Job) bool { return len(j.unknown) > 0 }) {
			return
		}
		once := EncodeDrafts(drafts)
		if again, err := DecodeDrafts(once); err != nil || !bytes.Equal(EncodeDrafts(again), once) {
			t.Fatalf("%x was rewritten as %x, which reads as %+v, %v", encoded, once, again, err)
		}
	})
}
