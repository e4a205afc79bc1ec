package errand_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
)

func (s *story) names(f errand.Filter) []string {
	s.t.Helper()
	jobs := s.find(f)
	names := make([]string, len(jobs))
	for i, job := range jobs {
		s.check(job.DecodeArgs(&names[i]))
	}
	return names
}

func TestFindByEveryField(t *testing.T) {
	tellStory(t, func(s *story) {
		done := s.add("Émile\n100%", errand.Tags("vip", "eu"), errand.Keep(1000*time.Hour))
		failed := s.add("fail", errand.Tags("vip2"))
		s.works("Émile\n100%", "fail")
		s.jump(time.Hour)
		other := s.enqueue(errand.Define[string]("other").With("other", errand.Queue("mail"), errand.Tags("vip")))
		changed := s.job(other).Changed
		s.jump(time.Hour)
		s.add("child", errand.After(other, done), errand.Queue("mail"))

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
				s.same(fmt.Sprintf("filter %d by pages of %d", i, c.Limit), s.names(c.Filter), c.want)
			}
		}
		counts, err := s.Counts(s.ctx)
		s.check(err)
		s.same("counts", fmt.Sprint(counts), "[{default chore failed 1} {default chore succeeded 1} {mail chore awaiting 1} {mail other enqueued 1}]")
	})
}

func TestFindRefusesABadFilter(t *testing.T) {
	tellStory(t, func(s *story) {
		id := s.add("one")
		for want, f := range map[string]errand.Filter{
			`"done" is not a state`: {States: []errand.State{"done"}},
			"control character":     {Kinds: []string{"a\x00"}},
			"Limit is -1":           {Limit: -1},
			"the limit is 10,000":   {Limit: 10_001},
		} {
			_, err := s.Find(s.ctx, f)
			s.refuses(err, errand.ErrInvalid, want)
		}
		for _, f := range []errand.Filter{{}, {Tag: "t"}, {IDs: []errand.ID{id}}, {ChildOf: id}} {
			for _, f.Cursor = range []string{"no such cursor", "AAAA"} {
				_, err := s.Find(s.ctx, f)
				s.refuses(err, errand.ErrInvalid, "Cursor")
			}
		}
	})
}

func TestFindPagesMissAndRepeatNothing(t *testing.T) {
	tellStory(t, func(s *story) {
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
		ids := s.addAll(requests) // all at one time
		page, err := s.Find(s.ctx, errand.Filter{})
		s.check(err)
		s.same("the default page", len(page.Jobs), 50)
		s.same("distinct jobs", len(slices.Compact(slices.Sorted(slices.Values(s.names(errand.Filter{Limit: 70}))))), 300)
		for _, f := range []errand.Filter{{Limit: 5}, {MaxScan: 1}, {Limit: 7, Tag: "t"}, {Limit: 7, IDs: ids}} {
			f.Text = "needle"
			s.same("needles", slices.Sorted(slices.Values(s.names(f))), needles)
		}
		page, err = s.Find(s.ctx, errand.Filter{Text: "nowhere", MaxScan: 1})
		s.check(err)
		s.same("a bounded search goes on", page.Cursor != "", true)
	})
}

func TestAnIDIsText(t *testing.T) {
	const text = `"019b7f3e-5c1a-7d42-9a31-6f0c2b8e4d17"`
	s := newStory(newRig(t, "memory:"))
	var id errand.ID
	s.check(json.Unmarshal([]byte(text), &id))
	back, err := json.Marshal(id)
	s.check(err)
	s.same("its JSON", string(back), text)
	_, err = errand.ParseID("42")
	s.refuses(err, errand.ErrInvalid, "not a job's ID")
}

func TestPagesOfLargeJobsAreBoundedByBytes(t *testing.T) {
	tellStory(t, func(s *story) {
		const large, small = 30, 100
		s.addAll(slices.Repeat([]errand.Request{chore.With(strings.Repeat("x", 1<<20-2), errand.Tags("all"))}, large))
		s.addAll(slices.Repeat([]errand.Request{chore.With("x", errand.Tags("all"))}, small))
		for _, f := range []errand.Filter{{}, {Tag: "all", Text: "x"}} {
			seen := map[errand.ID]bool{}
			for f.Limit = 1000; len(seen) == 0 || f.Cursor != ""; {
				page, err := s.Find(s.ctx, f)
				s.check(err)
				bytes := 0
				for _, job := range page.Jobs {
					seen[job.ID], bytes = true, bytes+len(job.Args)
				}
				s.same("a page is within 24 MiB", bytes <= 24<<20, true)
				f.Cursor = page.Cursor
			}
			s.same("jobs", len(seen), large+small)
		}
	})
}
