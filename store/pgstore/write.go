package pgstore

import (
	"bytes"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/errand/errand/store"
)

// operations are the reads and writes that a store and its views share.
type operations struct {
	session
	lister
	schema    schema
	bookmarks *bookmarks // It is nil in a view.
	folder    *folder
}

// Insert implements [store.Store].
func (o *operations) Insert(ctx context.Context, jobs []store.Job) error {
	defer o.folder.wrote(len(jobs))
	if len(jobs) == 1 && len(jobs[0].Labels) == 0 {
		return o.write(ctx, o.schema.call("insert_lone_job", nil, loneJobArgs(&jobs[0])...))
	}
	return o.write(ctx, o.schema.call("insert_jobs", nil, append(newJobArgs(jobs), deltaArgs(jobs, nil)...)...))
}

// Exchange implements [store.Store].
func (o *operations) Exchange(ctx context.Context, x store.Exchange) (refused []store.ID, claimed []store.Job, err error) {
	var statements []statement
	if len(x.Put) > 0 {
		refuse := func(r row) { refused = append(refused, r.id(0)) }
		statements = append(statements, o.schema.call("put_jobs", refuse, append(putJobArgs(x.Put), deltaArgs(nil, x.Put)...)...))
	}
	var claims []*claim
	for _, wants := range splitWants(x.Want) {
		c := o.bookmarks.startClaim(wants)
		claims = append(claims, c)
		statements = append(statements, o.schema.call("claim", c.add, append(c.args(), uuid(x.Owner), int64(x.Now))...))
	}
	if err := o.write(ctx, statements...); err != nil {
		return nil, nil, err
	}
	for _, c := range claims {
		o.bookmarks.endClaim(c)
		claimed = append(claimed, c.claimed()...)
	}
	o.folder.wrote(len(x.Put) + len(claimed))
	return refused, claimed, nil
}

// splitWants drops the wants for nothing, and starts a new group wherever a queue repeats.
func splitWants(wants []store.Want) (groups [][]store.Want) {
	for _, want := range wants {
		if want.N <= 0 || len(want.Kinds) == 0 {
			continue
		}
		if len(groups) == 0 || slices.ContainsFunc(groups[len(groups)-1], func(w store.Want) bool { return w.Queue == want.Queue }) {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], want)
	}
	return groups
}

// limitArg leaves room for the functions to multiply a limit.
func limitArg(n int) int32 { return int32(min(n, math.MaxInt32/8)) }

// Commit implements [store.Store].
func (o *operations) Commit(ctx context.Context, c store.Change) error {
	isNewJob := func(j store.Job) bool { return j.Version == 0 }
	newJobs, oldJobs := partition(c.PutJobs, isNewJob)
	absentJobs, presentJobs := partition(slices.Concat(c.CheckJobs, c.DeleteJobs), isNewJob)
	guardedJobs := slices.Concat(presentJobs, oldJobs)
	for _, jobs := range [][]store.Job{newJobs, absentJobs, guardedJobs} {
		slices.SortFunc(jobs, func(a, b store.Job) int { return bytes.Compare(a.ID[:], b.ID[:]) })
	}

	isNewRecord := func(r store.Record) bool { return r.Version == 0 }
	_, oldRecords := partition(c.PutRecords, isNewRecord)
	absentRecords, presentRecords := partition(slices.Concat(c.CheckRecords, c.DeleteRecords), isNewRecord)
	guardedRecords := slices.Concat(presentRecords, oldRecords)
	slices.SortFunc(guardedRecords, func(a, b store.Record) int { return strings.Compare(a.Key, b.Key) })

	args := slices.Concat([]any{
		column(guardedJobs, jobID), column(guardedJobs, jobVersion),
		column(guardedRecords, recordKey), column(guardedRecords, func(r *store.Record) int64 { return r.Version }),
		column(absentJobs, jobID), column(c.DeleteJobs, jobID),
		column(absentRecords, recordKey), column(c.DeleteRecords, recordKey),
		column(c.DeletePrefixes, blob), column(c.DeletePrefixes, func(p *string) []byte { return []byte(store.PrefixEnd(*p)) }),
		column(c.PutRecords, recordKey),
		column(c.PutRecords, func(r *store.Record) bool { return isNewRecord(*r) }),
		column(c.PutRecords, func(r *store.Record) int64 { return int64(r.Due) }),
		column(c.PutRecords, func(r *store.Record) []byte { return blob(&r.Value) }),
	}, newJobArgs(newJobs), putJobArgs(oldJobs), deltaArgs(newJobs, oldJobs))

	var applied bool
	if err := o.write(ctx, o.schema.call("commit", func(r row) { applied = r.bool(0) }, args...)); err != nil {
		return err
	}
	if !applied {
		return store.ErrConflict
	}
	o.folder.wrote(len(c.PutJobs) + len(c.DeleteJobs))
	return nil
}

func partition[T any](items []T, test func(T) bool) (passed, failed []T) {
	for _, item := range items {
		if test(item) {
			passed = append(passed, item)
		} else {
			failed = append(failed, item)
		}
	}
	return passed, failed
}
