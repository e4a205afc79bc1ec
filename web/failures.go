package web

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/jsonview"
)

type failureGroup struct {
	ID      string    `json:"id" doc:"Selects the group's jobs, as the filter's group."`
	Kind    string    `json:"kind"`
	Error   string    `json:"error" doc:"The start of the latest job's error."`
	Count   int       `json:"count" doc:"Among the jobs read."`
	Latest  time.Time `json:"latest"`
	Example errand.ID `json:"example" doc:"The latest job."`
}

type failureGroups struct {
	Groups []failureGroup `json:"groups" doc:"Largest first."`
	Read   int            `json:"read" doc:"How many failed jobs the groups hold."`
	Cursor string         `json:"cursor,omitempty" doc:"Goes on with older failures."`
}

const maxGrouped = 5000

func (h *Handler) groupFailures(ctx context.Context, f filter, cursor string) (failureGroups, error) {
	all := failureGroups{Groups: []failureGroup{}}
	f.States = []string{string(errand.Failed)}
	s, err := f.search(cursor)
	if err != nil {
		return all, err
	}
	places := map[string]int{}
	err = s.walk(ctx, h.client, maxGrouped, func(j *errand.Job) {
		id := groupOf(j)
		if _, ok := places[id]; !ok {
			places[id] = len(all.Groups)
			all.Groups = append(all.Groups, failureGroup{ID: id, Kind: j.Kind, Error: clip(jsonview.ErrorOf(j), 300), Latest: j.Changed, Example: j.ID})
		}
		all.Groups[places[id]].Count++
		all.Read++
	})
	slices.SortStableFunc(all.Groups, func(a, b failureGroup) int { return cmp.Compare(b.Count, a.Count) })
	all.Cursor = s.cursor()
	return all, err
}

// groupOf names a job's kind and the first line of its error, less the words
// that vary from job to job: IDs, numbers and addresses.
func groupOf(j *errand.Job) string {
	line, _, _ := strings.Cut(clip(jsonview.ErrorOf(j), 300), "\n")
	hash := fnv.New64a()
	fmt.Fprintln(hash, j.Kind)
	for word := range strings.FieldsSeq(line) {
		if !strings.ContainsFunc(word, func(r rune) bool { return unicode.IsDigit(r) || r == '@' }) {
			_, _ = hash.Write([]byte(word)) // a hash never fails
		}
	}
	return fmt.Sprintf("%016x", hash.Sum64())
}
