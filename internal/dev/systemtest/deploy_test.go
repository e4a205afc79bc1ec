package systemtest

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/testrig"
)

func TestKeysHoldAcrossARename(t *testing.T) {
	tellStory(t, func(s *story) {
		old, renamed := errand.Define[int]("mail"), errand.Define[int]("send-mail", errand.Alias("mail"))
		testrig.Handle(s.Rig, renamed, func(context.Context, int) error { return nil })
		for i, order := range [][2]*errand.Kind[int]{{old, renamed}, {renamed, old}} {
			key := fmt.Sprint(i)
			for _, option := range []errand.Option{errand.IdempotencyKey(key), errand.Unique(key), errand.Debounce(key, time.Minute)} {
				s.Same("the second call's ID", s.MustEnqueue(order[1].With(2, option)), s.MustEnqueue(order[0].With(1, option)))
			}
		}
		s.Jump(time.Hour)
		s.Works()
		s.Same("runs", s.Total(errand.Succeeded), 6)
		s.Same("keys left", s.Records("unique/")+s.Records("debounce/"), 0)
	})
}

func TestAServerThatComesAndGoesLeavesTheLiveOnesKind(t *testing.T) {
	tellInBubble(t, func(s *story) {
		type card struct {
			Number string `errand:"secret"`
		}
		type untagged struct{ Number, Old string }
		old := errand.Define[untagged]("pay", errand.Queue("old"))
		id := s.MustEnqueue(old.With(untagged{Number: "4111"}))
		oldServer := s.BareServer(errand.ServerConfig{})
		old.Handle(oldServer, errand.SetResult[untagged])
		s.Check(oldServer.Drain(s.Ctx))

		testrig.Handle(s.Rig, errand.Define[card]("pay", errand.Queue("new")), errand.SetResult[card])
		s.Serve(errand.ServerConfig{Lease: 10 * time.Second})
		stop := s.Run(oldServer)
		job := s.MustJob(id)
		s.Same("while the old one runs", strings.Count(string(job.MaskedArgs())+string(job.MaskedResult()), "********"), 2)
		stop()
		time.Sleep(6 * time.Second)
		request, err := s.RequestByName(s.Ctx, "pay", json.RawMessage(`{}`))
		s.Check(err)
		s.Same("the queue once it has gone", s.MustJob(s.MustEnqueue(request)).Queue, "new")
	})
}
