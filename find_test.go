package errand_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
)

func TestFindByEveryField(t *testing.T) {
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		done := s.Add("Émile\n100%", errand.Tags("vip", "eu"), errand.Keep(1000*time.Hour))
		failed := s.Add("fail", errand.Tags("vip2"))
		s.Works("Émile\n100%", "fail")
		s.Jump(time.Hour)
		other := s.MustEnqueue(errand.Define[string]("other").With("other", errand.Queue("mail"), errand.Tags("vip")))
		changed := s.MustJob(other).Changed
		s.Jump(time.Hour)
		s.Add("child", errand.After(other, done), errand.Queue("mail"))

		const emile = "Émile\n100%"
		for i, c := range []struct {
			errand.Filter
			want []string
		}{
			{errand.Filter{}, []string{"child", "other", "fail", emile}},
			{errand.Filter{States: []errand.State{errand.Succeeded, errand.Awaiting, errand.Succeeded}}, []string{"child", emile}},
			{errand.Filter{Kinds: []string{"other", "none", "other"}}, []string{"other"}},
			{errand.Filter{Queues: []string{"mail", "mail"}}, []string{"child", "other"}},
			{errand.Filter{Queues: []string{"mail"}, Kinds: []string{"chore"}}, []string{"child"}},
			{errand.Filter{Tag: "vip"}, []string{"other", emile}},
			{errand.Filter{Tag: "vi%"}, nil},
			{errand.Filter{Tag: "vip", States: []errand.State{errand.Succeeded}}, []string{emile}},
			{errand.Filter{Tag: "vip", Since: changed}, []string{"other"}},
			{errand.Filter{Tag: "vip", Schedule: "none"}, nil},
			{errand.Filter{Since: changed}, []string{"child", "other"}},
			{errand.Filter{Since: changed, Until: changed}, []string{"other"}},
			{errand.Filter{Until: changed.Add(-time.Microsecond)}, []string{"fail", emile}},
			{errand.Filter{Until: time.Unix(-5, 0)}, nil},
			{errand.Filter{Since: time.Unix(-5, 0), Until: time.Unix(1<<50, 0)}, []string{"child", "other", "fail", emile}},
			{errand.Filter{Since: time.Unix(1<<50, 0)}, nil},
			{errand.Filter{Text: "éMILE\n1"}, []string{emile}},
			{errand.Filter{Text: "%"}, []string{emile}},
			{errand.Filter{Text: "BROKE"}, []string{"fail"}},
			{errand.Filter{IDs: []errand.ID{other, {1}, failed, other}}, []string{"fail", "other"}},
			{errand.Filter{IDs: []errand.ID{other, failed}, Queues: []string{"mail"}}, []string{"other"}},
			{errand.Filter{ChildOf: done}, []string{"child"}},
			{errand.Filter{ChildOf: failed}, nil},
		} {
			for _, c.Limit = range []int{0, 1} {
				s.Same(fmt.Sprintf("filter %d by pages of %d", i, c.Limit), s.Names(c.Filter), c.want)
			}
		}
		counts, err := s.Counts(s.Ctx)
		s.Check(err)
		s.Same("counts", fmt.Sprint(counts), "[{default chore failed 1} {default chore succeeded 1} {mail chore awaiting 1} {mail other enqueued 1}]")
	})
}

func TestFindRefusesABadFilter(t *testing.T) {
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		id := s.Add("one")
		for want, f := range map[string]errand.Filter{
			`"done" is not a state`: {States: []errand.State{"done"}},
			"control character":     {Kinds: []string{"a\x00"}},
			"Limit is -1":           {Limit: -1},
			"the limit is 10,000":   {Limit: 10_001},
		} {
			_, err := s.Find(s.Ctx, f)
			s.Refuses(err, errand.ErrInvalid, want)
		}
		for _, f := range []errand.Filter{{}, {Tag: "t"}, {IDs: []errand.ID{id}}, {ChildOf: id}} {
			for _, f.Cursor = range []string{"no such cursor", "AAAA"} {
				_, err := s.Find(s.Ctx, f)
				s.Refuses(err, errand.ErrInvalid, "Cursor")
			}
		}
	})
}

func TestFindPagesMissAndRepeatNothing(t *testing.T) {
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		var requests []errand.Request
		var needles []string
		for i := range 300 {
			name := fmt.Sprintf("hay %03d", i)
			if i%25 == 0 {
				name += " needle"
				needles = append(needles, name)
			}
			requests = append(requests, chore.With(name, errand.Tags("t")))
		}
		ids := s.AddAll(requests) // all at one time
		page, err := s.Find(s.Ctx, errand.Filter{})
		s.Check(err)
		s.Same("the default page", len(page.Jobs), 50)
		s.Same("distinct jobs", len(slices.Compact(slices.Sorted(slices.Values(s.Names(errand.Filter{Limit: 70}))))), 300)
		for _, f := range []errand.Filter{{Limit: 5}, {MaxScan: 1}, {Limit: 7, Tag: "t"}, {Limit: 7, IDs: ids}} {
			f.Text = "needle"
			s.Same("needles", slices.Sorted(slices.Values(s.Names(f))), needles)
		}
		page, err = s.Find(s.Ctx, errand.Filter{Text: "nowhere", MaxScan: 1})
		s.Check(err)
		s.Same("a bounded search goes on", page.Cursor != "", true)
	})
}

func TestAnIDIsText(t *testing.T) {
	const text = `"019b7f3e-5c1a-7d42-9a31-6f0c2b8e4d17"`
	s := testrig.New(t, "memory:")
	var id errand.ID
	s.Check(json.Unmarshal([]byte(text), &id))
	back, err := json.Marshal(id)
	s.Check(err)
	s.Same("its JSON", string(back), text)
	_, err = errand.ParseID("42")
	s.Refuses(err, errand.ErrInvalid, "not a job's ID")
}

func TestPagesOfLargeJobsAreBoundedByBytes(t *testing.T) {
	testrig.OnEveryStore(t, func(s *testrig.Rig) {
		const large, small = 30, 100
		s.AddAll(slices.Repeat([]errand.Request{chore.With(strings.Repeat("x", 1<<20-2), errand.Tags("all"))}, large))
		s.AddAll(slices.Repeat([]errand.Request{chore.With("x", errand.Tags("all"))}, small))
		for _, f := range []errand.Filter{{}, {Tag: "all", Text: "x"}} {
			seen := map[errand.ID]bool{}
			for f.Limit = 1000; len(seen) == 0 || f.Cursor != ""; {
				page, err := s.Find(s.Ctx, f)
				s.Check(err)
				bytes := 0
				for _, job := range page.Jobs {
					seen[job.ID], bytes = true, bytes+len(job.Args)
				}
				s.Same("a page is within 24 MiB", bytes <= 24<<20, true)
				f.Cursor = page.Cursor
			}
			s.Same("jobs", len(seen), large+small)
		}
	})
}
