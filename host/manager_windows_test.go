package host

import (
	"context"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/windows/svc"
)

func TestWindowsServiceReportsItsStates(t *testing.T) {
	for wantCode, stop := range map[uint32]func(context.Context) error{0: takes(3 * time.Second), 1: broken} {
		bubble(t, func(t *testing.T, r *rig) {
			r.probe("a").stop = stop
			service := &windowsService{ctx: t.Context(), run: func(ctx context.Context, report func(phase)) error {
				return r.run(ctx, nil, report)
			}}
			requests, statuses := make(chan svc.ChangeRequest, 1), make(chan svc.Status)
			var code uint32
			go func() {
				defer close(statuses)
				_, code = service.Execute(nil, requests, statuses)
			}()
			var states []svc.State
			for status := range statuses {
				if status.State == svc.Running && !slices.Contains(states, svc.Running) {
					requests <- svc.ChangeRequest{Cmd: svc.Stop}
				}
				states = append(states, status.State)
			}
			if want := []svc.State{svc.StartPending, svc.Running, svc.StopPending}; !slices.Equal(slices.Compact(states), want) || code != wantCode {
				t.Errorf("states %v and code %d, want %v and %d", states, code, want, wantCode)
			}
		})
	}
}
