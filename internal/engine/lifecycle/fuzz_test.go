package lifecycle

import (
	"bytes"
	"slices"
	"testing"

	"github.com/errand/errand/internal/engine/codec"
	"github.com/errand/errand/internal/engine/job"
	"github.com/errand/errand/internal/engine/keyspace"
	"github.com/errand/errand/store"
	"github.com/errand/errand/store/memstore"
)

func FuzzGate(f *testing.F) {
	encode := func(g *gate) []byte {
		var c codec.Codec
		g.fields(&c)
		return c.Buf
	}
	id := store.ID{1}
	full := encode(&gate{
		n: 1, per: 2, newest: id, held: 4, known: id[:], starts: []starts{{5, 1}, {}},
		line: line{length: 6, lastTicket: 7, frontPage: 8, front: id[:]},
	})
	for _, seed := range [][]byte{full, full[:len(full)/2], nil, {5, 0x7f}} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		var g, again gate
		c := codec.Reader(value)
		g.fields(&c)
		if c.Damaged {
			return
		}
		once := encode(&g)
		c = codec.Reader(once)
		again.fields(&c)
		if c.Damaged || len(c.Buf) > 0 || !bytes.Equal(encode(&again), once) {
			t.Fatalf("%x was rewritten as %x, which reads as %+v", value, once, again)
		}
	})
}

// FuzzDueRecords gives a server a gate with a page of its line, a stage with its
// part, and a follow-up. Whatever they hold, they must soon stop being due.
func FuzzDueRecords(f *testing.F) {
	const stageKey, gateKey = keyspace.Stage + "1", keyspace.Limit + "slot"
	parent := store.ID{1}
	var c codec.Codec
	(&gate{n: 1, line: line{length: 2, lastTicket: linePage + 1}}).fields(&c)
	draft := &job.Job{Job: store.Job{ID: store.ID{2}, Lane: store.Lane{Queue: "q", Kind: "k"}, Args: []byte("{}")}}
	part := job.EncodeDrafts([]*job.Job{draft})
	f.Add(c.Buf, parent[:], []byte(`{"Parts":2,"Committed":true,"Next":1}`), part, []byte(`{"Edge":"job/"}`))
	f.Add(c.Buf[:3], parent[:5], []byte(`{"Parts":2,"Committed":true,"Next":1,"Graph":true}`), part[:9], []byte(`null`))
	f.Add([]byte(nil), []byte(nil), []byte(`{"Parts":2}`), []byte(nil), []byte(`[`))
	f.Add(c.Buf, []byte(nil), []byte(`{"Parts":999999999,"Committed":true,"Next":1}`), part, []byte(`{}`))
	f.Fuzz(func(t *testing.T, gateValue, linePage, stageValue, part, propagation []byte) {
		s := memstore.New()
		defer s.Close()
		spreading := &job.Job{Job: draft.Job, Details: job.Details{HasChildren: true, Propagating: true}}
		spreading.ID, spreading.State, spreading.Changed = parent, job.Succeeded, 1
		err := s.Commit(t.Context(), store.Change{PutJobs: []store.Job{spreading.Stored()}, PutRecords: []store.Record{
			{Key: gateKey, Value: gateValue, Due: 1},
			{Key: (&line{gate: gateKey}).pageKey(1), Value: linePage},
			{Key: stageKey, Value: stageValue, Due: 1},
			{Key: stagePartKey(stageKey, 1), Value: part},
			{Key: propagationKey(parent), Value: propagation, Due: 1},
		}})
		if err != nil {
			t.Fatal(err)
		}
		e := New(s)
		var due []store.Record
		for range 10 {
			_, _ = FireRecords(t.Context(), e, 0) // it reports the damage
			if due, err = s.DueRecords(t.Context(), e.Estimate(), 10); err != nil {
				t.Fatal(err)
			}
		}
		// A rate's window may be so short that it is due again at once.
		due = slices.DeleteFunc(due, func(r store.Record) bool { return r.Key == gateKey && r.Due > 1 })
		if len(due) > 0 {
			t.Fatalf("%q is still due, as %q", due[0].Key, due[0].Value)
		}
	})
}
