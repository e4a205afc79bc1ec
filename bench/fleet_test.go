package main

import (
	"bufio"
	"bytes"
	"io"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
)

func TestMixIsSkewedAndSeeded(t *testing.T) {
	const jobs = 20_000
	p := point{Kinds: 30, Queues: 5}
	m, same, other := newMix(p, 1), newMix(p, 1), newMix(p, 2)
	kinds, queues, changed := make([]float64, p.Kinds), map[string]float64{}, 0
	for i := range jobs {
		kind, queue := m.of(i)
		kinds[kind]++
		queues[queue]++
		if again, _ := same.of(i); again != kind {
			t.Fatalf("with one seed, job %d has the kinds %d and %d", i, kind, again)
		}
		if reseeded, _ := other.of(i); reseeded != kind {
			changed++
		}
	}
	if skew := kinds[0] / kinds[29]; skew < 24 || skew > 36 || changed < jobs/2 {
		t.Errorf("the first kind is %.1f times as frequent as the 30th, and another seed changes %d jobs", skew, changed)
	}
	for _, queue := range m.queues {
		if got := queues[queue] / jobs; math.Abs(got-m.share(queue)) > 0.02 {
			t.Errorf("%s got %.3f of the jobs, want %.3f", queue, got, m.share(queue))
		}
	}
}

func TestProxyCountsStatements(t *testing.T) {
	var postgres []byte
	for _, message := range []pgproto3.FrontendMessage{
		&pgproto3.StartupMessage{ProtocolVersion: pgproto3.ProtocolVersionNumber, Parameters: map[string]string{"user": "Q"}},
		&pgproto3.Query{String: "EXECUTE Q"}, &pgproto3.Bind{}, &pgproto3.Execute{}, &pgproto3.Sync{},
	} {
		var err error
		if postgres, err = message.Encode(postgres); err != nil {
			t.Fatal(err)
		}
	}
	var statements, commands atomic.Int64
	countPostgresStatements(bufio.NewReader(bytes.NewReader(postgres)), &statements)
	countRedisCommands(bufio.NewReader(strings.NewReader("*2\r\n$3\r\nGET\r\n$6\r\n*1\r\n*1\r\n*1\r\n$4\r\nPING\r\n")), &commands)
	if statements.Load() != 2 || commands.Load() != 2 {
		t.Errorf("counted %d statements and %d commands, want 2 of each", statements.Load(), commands.Load())
	}
}

func TestProxyDelays(t *testing.T) {
	const delay = 2 * time.Millisecond
	var got strings.Builder
	start := time.Now()
	err := copyLate(&got, io.MultiReader(strings.NewReader("one "), strings.NewReader("two")), delay)
	if took := time.Since(start); err != nil || got.String() != "one two" || took < delay {
		t.Errorf("got %q and %v after %v", &got, err, took)
	}
}
