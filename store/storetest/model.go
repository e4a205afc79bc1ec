package storetest

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/errand/errand/store"
)

// model is the contract written in the most naive way.
type model struct {
	jobs    map[store.ID]store.Job
	records map[string]store.Record
}

func byID(a, b store.Job) int { return bytes.Compare(a.ID[:], b.ID[:]) }

func byKey(a, b store.Record) int { return strings.Compare(a.Key, b.Key) }

// inClaimOrder is the order of claims, without the ties, which stores may
// break by the order of storing.
func inClaimOrder(a, b store.Job) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Changed, b.Changed))
}

func (m *model) allJobs() []store.Job { return slices.SortedFunc(maps.Values(m.jobs), byID) }

func (m *model) allRecords() []store.Record { return slices.SortedFunc(maps.Values(m.records), byKey) }

func (m *model) record(key string) store.Record {
	record := m.records[key]
	record.Key = key
	return record
}

func (m *model) stale(j store.Job) bool { return m.jobs[j.ID].Version != j.Version }

func (m *model) put(j store.Job) {
	if j.Args == nil {
		j.Args = m.jobs[j.ID].Args
	}
	j.Version++
	j.Was = j.State
	m.jobs[j.ID] = j
}

func (m *model) claimable(w store.Want) []store.Job {
	jobs := keep(m.allJobs(), func(j store.Job) bool {
		return j.State == store.Enqueued && j.Queue == w.Queue && slices.Contains(w.Kinds, j.Kind)
	})
	slices.SortStableFunc(jobs, inClaimOrder)
	return jobs
}

func (m *model) claim(j store.Job, x store.Exchange) store.Job {
	j.State, j.Owner, j.Changed = store.Running, x.Owner, x.Now
	j.Claims++
	m.put(j)
	return m.jobs[j.ID]
}

// commit leaves the versions of the records put for the caller to fill in.
func (m *model) commit(c store.Change) (applied bool) {
	staleRecord := func(r store.Record) bool { return m.records[r.Key].Version != r.Version }
	if slices.ContainsFunc(slices.Concat(c.PutJobs, c.DeleteJobs, c.CheckJobs), m.stale) ||
		slices.ContainsFunc(slices.Concat(c.PutRecords, c.DeleteRecords, c.CheckRecords), staleRecord) {
		return false
	}
	for _, j := range c.PutJobs {
		m.put(j)
	}
	for _, j := range c.DeleteJobs {
		delete(m.jobs, j.ID)
	}
	for _, prefix := range c.DeletePrefixes {
		maps.DeleteFunc(m.records, func(key string, _ store.Record) bool { return strings.HasPrefix(key, prefix) })
	}
	for _, r := range c.DeleteRecords {
		delete(m.records, r.Key)
	}
	for _, r := range c.PutRecords {
		m.records[r.Key] = r
	}
	return true
}

// find returns the jobs that match, in order of ID.
func (m *model) find(matches func(store.Job) bool, withArgs bool) []store.Job {
	jobs := keep(m.allJobs(), matches)
	if !withArgs {
		for i := range jobs {
			jobs[i].Args = nil
		}
	}
	return jobs
}

func (m *model) counts() []store.Count {
	tally := map[store.Count]int{}
	for _, j := range m.jobs {
		tally[store.Count{Lane: j.Lane, State: j.State}]++
	}
	var counts []store.Count
	for count, n := range tally {
		count.N = n
		counts = append(counts, count)
	}
	return counts
}

func allows[T comparable](filter []T, v T) bool {
	return len(filter) == 0 || slices.Contains(filter, v)
}

func keep[T any](items []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !wanted(item) })
}

func first[T any](items []T, n int) []T { return items[:min(n, len(items))] }
