package web

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/internal/front/operator"
)

type serversPage struct {
	listing[jsonview.Server] // which has no text of a store's driver
	InForce                  retentionText
	Stated                   []statedRetention
}

// retentionText is a retention in words. A field that is not set is empty.
type retentionText struct{ Age, Count, Logs string }

type statedRetention struct {
	retentionText
	Program string
	Since   time.Time
	Version string
	Running bool
	Loss    string // what withdrawing it erases
}

func (h *Handler) serversPage(r *http.Request, _ *frame) (p serversPage, err error) {
	servers, err := h.cache.servers.get(r.Context())
	if err != nil {
		return p, err
	}
	p.listing = listingOf(r, jsonview.List(servers, jsonview.NewServer), func(s jsonview.Server) string { return s.Name })
	inForce, stated, err := h.client.Retention(r.Context())
	p.InForce = describeRetention(inForce)
	for _, s := range stated {
		p.Stated = append(p.Stated, statedRetention{
			retentionText: describeRetention(s.Retention), Program: s.Program, Since: s.Since, Version: s.Version,
			Running: slices.ContainsFunc(servers, func(server errand.ServerInfo) bool { return server.Program == s.Program }),
			Loss:    describeLoss(inForce, operator.RetentionWithout(h.client, stated, s.Program)),
		})
	}
	return p, err
}

// describeRetention rounds nothing, since someone may decide by it what to erase.
func describeRetention(r errand.Retention) (t retentionText) {
	const day = 24 * time.Hour
	switch {
	case r.Age == 0:
	case r.Age%day == 0:
		t.Age = plural(int(r.Age/day), "day")
	case r.Age%time.Hour == 0:
		t.Age = plural(int(r.Age/time.Hour), "hour")
	default:
		t.Age = r.Age.String()
	}
	if r.Count > 0 {
		t.Count = plural(r.Count, "job")
	}
	if r.LogBytes > 0 {
		size, units := r.LogBytes, []string{"bytes", "KiB", "MiB", "GiB"}
		for size%1024 == 0 && len(units) > 1 {
			size, units = size/1024, units[1:]
		}
		t.Logs = number(size) + " " + units[0]
	}
	return t
}

func describeLoss(before, after errand.Retention) string {
	var lost []string
	was, will := describeRetention(before), describeRetention(after)
	if after.Age < before.Age {
		lost = append(lost, fmt.Sprintf("succeeded, cancelled and skipped jobs that ended over %s ago (now kept for %s)", will.Age, was.Age))
	}
	if after.Count < before.Count {
		lost = append(lost, fmt.Sprintf("all but the latest %s that succeeded or were cancelled or skipped (now %s)", will.Count, was.Count))
	}
	if after.LogBytes < before.LogBytes {
		lost = append(lost, fmt.Sprintf("the oldest logs, down to %s (now %s)", will.Logs, was.Logs))
	}
	if len(lost) == 0 {
		return "Nothing is erased, since the other programs' settings or the defaults keep as much."
	}
	return "Within seconds, servers erase for good: " + strings.Join(lost, "; ") + ". Failed jobs stay."
}
