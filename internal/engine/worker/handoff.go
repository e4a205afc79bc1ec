package worker

import (
	"time"

	"github.com/errand/errand/store"
)

// offer is the server's lifecycle.Taker. It takes a job only if it knows of no
// other waiting, so that none is overtaken.
func (s *Server) offer(lane store.Lane) (owner store.ID, take func(*store.Job)) {
	member := s.member.Load()
	if s.catalog.Load().Handlers[lane.Kind] == nil || !member.trusted() || !s.exchanging.TryRLock() {
		return owner, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var q *queue
	if !s.stopping && len(s.attempts)+s.reserved < s.Workers {
		q = s.lanes.takeIdle(lane.Queue)
	}
	if q == nil {
		s.exchanging.RUnlock()
		return owner, nil
	}
	s.reserved++
	return member.id, func(job *store.Job) {
		var attempts []*Attempt
		if job != nil {
			attempts = append(attempts, s.newAttempt(*job))
		}
		s.mu.Lock()
		s.reserved--
		start := s.admit(attempts, []share{{q, 1}}, member, 0, false)
		if len(start) == 0 {
			s.wakeClaim.Send()
		}
		s.tellWaiters()
		s.mu.Unlock()
		s.exchanging.RUnlock()
		s.crew.start(start, s.run)
	}
}

// takeIdle takes a worker for a queue, if no queue has work and this one may start a job.
func (l *lanes) takeIdle(name string) *queue {
	l.lastWork = time.Now()
	if len(l.active) > 0 || l.lastWork.Sub(l.pausesRead) > pausesLife {
		return nil
	}
	q := l.queue(name)
	if q == nil {
		return nil
	}
	if !l.mayStart(q) {
		l.release(q, 0)
		return nil
	}
	q.taken++
	q.pass += 1 / float64(q.Weight)
	return q
}
