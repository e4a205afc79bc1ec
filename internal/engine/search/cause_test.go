package search

import (
	"strings"
	"testing"

	"github.com/errand/errand/internal/engine/job"
)

func TestErrorsAreGroupedByCause(t *testing.T) {
	long := strings.Repeat("and so on ", 200)
	// The errors of a row share a group, which is that of no other row.
	causes := [][]string{
		{"GET /users/17: status 401", "GET /users/503: status 401"},
		{"GET /users/17: status 503"},
		{"stripe: 401 for order 9", "stripe: 401 for order 404"},
		{"stripe: 429 for order 9"},
		{"upstream said 502 Bad Gateway"},
		{"upstream said 504 Bad Gateway"},
		{`{"error":{"code":"card_declined","id":"ch_3Nk9","n":404}}`, `{"error":{"code":"card_declined","id":"ch_aBcDeFgHiJ","n":7}}`},
		{`{"error":{"code":"rate_limit","id":"ch_3Nk9","n":404}}`},
		{`{"statusCode":400}`},
		{`{"statusCode":500}`},
		{"refused: {\n  \"code\": \"card_declined\"\n}"},
		{"refused: {\n  \"code\": \"rate_limit\"\n}"},
		{"exit status 1\nat noon", "exit status 1\nat night"},
		{"exit status 137"},
		{`Post "https://example.com/orders/9": 401`, `Post "https://example.com/orders/404": 401`},
		{`Post "https://example.com/orders/9": 503`},
		{"request failed 401"},
		{"request failed 503"},
		{"HTTP/1.1 401"},
		{"HTTP/1.1 503"},
		{`{"code":"3ds_required"}`},
		{`{"code":"oauth2_expired"}`},
		{`{"amount": 450}`, `{"amount": 7}`},
		{"ERR_InvalidToken"},
		{"ERR_RateLimited"},
		{"charge failed\n" + `{"code":"card_declined"}`},
		{"charge failed\n" + `{"code":"rate_limit"}`},
		{"ERROR: no (SQLSTATE 23505)"},
		{"ERROR: no (SQLSTATE 40P01)"},
		{"user 404 has no mailbox at ada@example.com.", "user 7 has no mailbox at bob@example.org."},
		{"no order with id: 450", "no order with id: 1"},
		{"dial tcp 10.0.0.7:5432: timed out after 1.5s", "dial tcp 10.0.0.19:443: timed out after 20ms"},
		{"job 019b7f3e-cafe-7d42-9a31-6f0c2b8e4d17 " + long, "job 1 " + long},
		{"顧客 12 が見つかりません", "顧客 13 が見つかりません"},
		{"", " \n", "17"},
	}
	rowOf := map[uint64]int{}
	for row, texts := range causes {
		group := groupOf("kind", texts[0])
		if other, taken := rowOf[group]; taken {
			t.Errorf("%q is in the group of %q", texts[0], causes[other][0])
		}
		rowOf[group] = row
		for _, text := range texts {
			if groupOf("kind", text) != group || groupOf("other", text) == group {
				t.Errorf("%.80q is not in the group of %.80q, or is in another kind's", text, texts[0])
			}
		}
	}
}

func TestGroupsPastTheBoundAreStillCounted(t *testing.T) {
	g := grouping{}.clone()
	for i := range maxGroups + 30 {
		j := &job.Job{Details: job.Details{Error: string(rune(0x4e00 + i))}}
		j.Kind, j.State = "kind", job.Failed
		g.add(j)
	}
	if rest := g.groups[groupKey{"kind", job.Failed, 0}]; len(g.groups) != maxGroups+1 || rest.Count != 30 || rest.ID != "" || len(rest.Variants) != maxVariants {
		t.Errorf("there are %d groups, and the rest is %+v", len(g.groups), rest)
	}
	j := &job.Job{Details: job.Details{Error: "declined"}}
	j.Kind, j.State = "other", job.Failed
	g.add(j)
	if g.groups[groupKey{"other", job.Failed, groupOf("other", j.Error)}].ID == "" {
		t.Error("one kind's errors have left no room for another's")
	}
}
