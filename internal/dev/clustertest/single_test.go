//go:build unix

package clustertest

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/dev/teststore"
	"github.com/errand/errand/store/memstore"
)

func TestSingleHandsOverWithin1sOfACleanStop(t *testing.T) {
	atEveryPhase(t, func(c *cluster, phase time.Duration) {
		nodes := map[string]*node{}
		for _, name := range []string{"a", "b", "c"} {
			nodes[name] = c.embed(nodeConfig{Name: name, Single: true}, c.Store())
		}
		for turn := 1; turn < len(nodes); turn++ {
			pass(12*time.Second + phase)
			c.happened(started, anyJob, turn)
			nodes[c.await(started, anyJob, turn).Node].stop()
			c.within(time.Second, "the hand-over", c.await(cancelled, anyJob, turn).At, c.await(started, anyJob, turn+1).At)
		}
	})
}

func TestSingleIsCancelledBeforeItsLeaseEndsAndHandsOverWithin15s(t *testing.T) {
	atEveryPhase(t, func(c *cluster, phase time.Duration) {
		line := newCable(c.Store())
		c.embed(nodeConfig{Name: "first", Single: true}, line)
		c.await(started, anyJob, 1)
		second := c.embed(nodeConfig{Name: "second", Single: true}, c.Store())
		pass(3*time.Second + phase)

		line.cut.Store(true)
		cut := time.Now()
		heir := c.await(started, anyJob, 2)
		c.within(15*time.Second, "the hand-over", cut, heir.At)
		c.wasCancelled(anyJob, errand.ErrLeaseLost)
		if margin := heir.At.Sub(c.await(cancelled, anyJob, 1).At); margin < 3*time.Second {
			c.t.Errorf("the holder had %s to stop", margin)
		}

		line.cut.Store(false)
		pass(15 * time.Second)
		c.happened(started, anyJob, 2)
		second.stop()
		c.await(started, anyJob, 3)
	})
}

func TestSingleOutlastsABriefOutage(t *testing.T) {
	atEveryPhase(t, func(c *cluster, phase time.Duration) {
		line := newCable(c.Store())
		c.embed(nodeConfig{Name: "a", Single: true}, line)
		c.embed(nodeConfig{Name: "b", Single: true}, line)
		pass(time.Second + phase)
		line.cut.Store(true)
		pass(3 * time.Second)
		line.cut.Store(false)
		pass(20 * time.Second)
		c.happened(started, anyJob, 1)
		c.happened(cancelled, anyJob, 0)
	})
}

// brokenService fails as soon as it runs.
type brokenService struct{ calls []string }

var errBroken = errors.New("broken")

func (s *brokenService) Start(context.Context) error { return s.note("start", nil) }
func (s *brokenService) Run(context.Context) error   { return s.note("run", errBroken) }
func (s *brokenService) Stop(context.Context) error  { return s.note("stop", nil) }

func (s *brokenService) note(call string, err error) error {
	s.calls = append(s.calls, call)
	return err
}

func TestSingleReturnsItsServicesErrorAndFreesTheName(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c, service, began := clusterOn(t, memstore.New()), new(brokenService), time.Now()
		for range 2 {
			if err := errand.Single(c.Client, "only", service).Run(c.ctx); !errors.Is(err, errBroken) {
				t.Errorf("Run returned %v", err)
			}
		}
		c.within(0, "taking a free name", began, time.Now())
		if err := errand.Single(c.Client, "", service).Run(c.ctx); !errors.Is(err, errand.ErrInvalid) {
			t.Errorf("with no name, Run returned %v", err)
		}
		if want := slices.Repeat([]string{"start", "run", "stop"}, 2); !slices.Equal(service.calls, want) {
			t.Errorf("the calls were %v", service.calls)
		}
	})
}

func TestSingleAcrossProcesses(t *testing.T) {
	onStores(t, teststore.Durable, func(t *testing.T, c *cluster) {
		nodes := map[string]*node{}
		for _, n := range c.spawnThree(nodeConfig{Single: true}) {
			nodes[n.name] = n
		}
		for turn, end := range []func(*node){(*node).stop, (*node).kill} {
			holder := nodes[c.await(started, anyJob, turn+1).Node]
			pass(time.Second)
			c.happened(started, anyJob, turn+1)
			ended := time.Now()
			end(holder)
			t.Logf("hand-over %d took %s", turn+1, c.await(started, anyJob, turn+2).At.Sub(ended))
		}
	})
}
