// Package storetest holds the suite that every store passes.
//
// It covers the contract of package store, apart from what needs a particular
// back end or a stopwatch: In, hints between processes, damaged data, lost
// replies and costs. Each store tests those itself.
package storetest

import (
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
