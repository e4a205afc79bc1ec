package worker

import (
	"fmt"
	"testing"

	"github.com/errand/errand/store"
)

func TestACrowdOfQueuesIsServedInRoundsThatFillExchanges(t *testing.T) {
	const queues, free = 40, 48
	for _, c := range []struct{ max, asked, jobs int }{{0, crowdWants, free}, {largeShare, maxWants, maxWants * largeShare}} {
		l := newQueues(Config{Queues: []Queue{{Name: "*", Weight: 1, Max: c.max}}}, store.Traits{Remote: true})
		for i := range queues {
			l.add(store.Lane{Queue: fmt.Sprint(i), Kind: "chore"})
		}
		served := map[string]bool{}
		for round := range queues {
			shares := l.plan(free)
			jobs := 0
			for _, s := range shares {
				jobs, served[s.queue.Name] = jobs+s.n, true
				l.settle(s, s.n, l.clock, true)
				l.release(s.queue, s.n)
			}
			if round > 0 && (len(shares) != c.asked || jobs != c.jobs) {
				t.Fatalf("with Max %d, round %d asks %d queues for %d jobs; want %d and %d", c.max, round, len(shares), jobs, c.asked, c.jobs)
			}
		}
		if len(served) != queues {
			t.Errorf("with Max %d, %d of %d queues were served", c.max, len(served), queues)
		}
	}
}
