package storetest

import (
	"errors"
	"testing"

	"github.com/errand/errand/store"
)

// Run runs the suite, one test at a time. Each call of open returns a new,
// empty store and arranges its cleanup, which may find it closed already.
func Run(t *testing.T, open func(t *testing.T) store.Store) {
	for _, test := range []struct {
		name string
		run  func(*rig)
	}{
		{"Empty", testEmpty},
		{"Insert/EveryField", testInsertEveryField},
		{"Insert/OddNames", testOddNames},
		{"Insert/Largest", testLargest},
		{"Insert/Thousands", testThousands},
		{"Claim/Order", testClaimOrder},
		{"Claim/AcrossKinds", testClaimAcrossKinds},
		{"Claim/FewAmongManyKinds", testClaimFewAmongManyKinds},
		{"Claim/OnlyWanted", testClaimOnlyWanted},
		{"Claim/ManyWants", testManyWants},
		{"Claim/SeesPuts", testClaimSeesPuts},
		{"Put/Refusals", testPutRefusals},
		{"Put/EveryMove", testEveryMove},
		{"Put/Args", testPutArgs},
		{"Commit/JobGuards", testJobGuards},
		{"Commit/RecordGuards", testRecordGuards},
		{"Commit/AllOrNone", testAllOrNone},
		{"Commit/DeleteJobs", testDeleteJobs},
		{"Commit/DeletePrefixes", testDeletePrefixes},
		{"Records/Binary", testBinaryRecords},
		{"Records/Versions", testRecordVersions},
		{"Records/Due", testRecordsDue},
		{"Jobs/Filters", testFilters},
		{"Jobs/Heads", testHeads},
		{"Jobs/MaxBytes", testMaxBytes},
		{"Jobs/Ties", testTies},
		{"Jobs/Sparse", testSparseMatches},
		{"Jobs/PagingUnderChange", testPagingUnderChange},
		{"Jobs/LabelPagesHoldStill", testLabelPagesHoldStill},
		{"Race/Claimers", testRacingClaimers},
		{"Race/WholeWrites", testWholeWrites},
		{"Race/OneWriterPerVersion", testOneWriterPerVersion},
		{"Race/Absence", testRacingCreators},
		{"Race/WriteSkew", testWriteSkew},
		{"Race/CheckAgainstExchange", testCheckAgainstExchange},
		{"Race/Transfers", testTransfers},
		{"CallersSlices", testCallersSlices},
		{"CancelledWrites", testCancelledWrites},
		{"Hints", testHints},
		{"Facts", testFacts},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := newRig(t.Context(), t, open(t))
			test.run(r)
			r.verify()
		})
	}
	t.Run("Close", func(t *testing.T) { testClose(t, open(t)) })
	t.Run("RandomOperations", func(t *testing.T) { testRandomOperations(t, open(t)) })
}

// RunFull checks the rule of [store.Change.NeedsRoom] on a store that can go on
// writing when it is full. The store starts empty, and fill makes it full for good.
func RunFull(t *testing.T, s store.Store, fill func()) {
	r := newRig(t.Context(), t, s)
	r.insert(r.newJobs(4, mail, store.Enqueued)...)
	fill()
	running, record := r.claim(want(mail, 4)), []store.Record{{Key: "key"}}
	added := func() []store.Job { return r.newJobs(1, mail, store.Enqueued) }
	for what, err := range map[string]error{
		"an insert":             s.Insert(r.ctx, added()),
		"a new job":             s.Commit(r.ctx, store.Change{PutJobs: added()}),
		"a new job, ended":      s.Commit(r.ctx, store.Change{PutJobs: r.newJobs(1, mail, done)}),
		"a new job and a retry": s.Commit(r.ctx, store.Change{PutJobs: append(added(), moved(running[0], waiting))}),
		"a bulky record":        s.Commit(r.ctx, store.Change{PutRecords: record, Bulky: true}),
	} {
		if !errors.Is(err, store.ErrFull) {
			t.Errorf("%s returned %v; want ErrFull", what, err)
		}
	}
	r.accept(store.Change{PutJobs: allMoved(running[:1], waiting), PutRecords: record})
	r.accept(store.Change{PutJobs: append(added(), moved(running[1], done))})
	r.accept(store.Change{PutJobs: added(), DeleteJobs: running[2:3]})
	r.exchange(store.Exchange{Put: allMoved(running[3:], done)})
	r.verify()
}
