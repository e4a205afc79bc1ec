package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

// A proxy relays connections to the trial's PostgreSQL or Redis. With a delay it adds
// that much to each round trip. Without one it counts the statements that pass.
type proxy struct {
	url                     string // of the store, through the proxy
	connections, statements atomic.Int64

	store  backend
	target string
	delay  time.Duration
}

func startProxy(t *trial, delay time.Duration) *proxy {
	address, err := url.Parse(t.storeURL())
	t.must(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	t.must(err)
	p := &proxy{store: t.store, target: address.Host, delay: delay}
	address.Host = listener.Addr().String()
	p.url = address.String()

	// The proxy outlasts a trial that fails, so that the children can stop in good order.
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				if err := p.relay(ctx, client); err != nil {
					t.abort(fmt.Errorf("proxy: %w", err))
				}
			})
		}
	})
	t.Cleanup(func() {
		stop()
		t.must(listener.Close())
		running.Wait()
	})
	return p
}

// relay returns when either side hangs up, which is not an error.
func (p *proxy) relay(ctx context.Context, client net.Conn) error {
	defer client.Close()
	p.connections.Add(1)
	defer p.connections.Add(-1)
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return err
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	if p.delay > 0 {
		return copyLate(server, client, p.delay)
	}
	requests := bufio.NewReader(io.TeeReader(client, server))
	if p.store == onPostgres {
		countPostgresStatements(requests, &p.statements)
	} else {
		countRedisCommands(requests, &p.statements)
	}
	return nil
}

// copyLate passes bytes on a fixed time after they came. Reading goes on
// meanwhile, so the delays of a long or pipelined request do not add up.
func copyLate(to io.Writer, from io.Reader, delay time.Duration) error {
	alarm, err := newAlarm()
	if err != nil {
		return err
	}
	defer alarm.close()
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 1024)
	go func() {
		defer close(chunks)
		buffer := make([]byte, 64<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			chunks <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	for c := range chunks {
		if err := alarm.sleep(time.Until(c.due)); err != nil {
			return err
		}
		_, _ = to.Write(c.data) // if the server has hung up, relay ends the reading too
	}
	return nil
}

// countPostgresStatements counts the messages Query and Execute until the stream ends.
func countPostgresStatements(requests *bufio.Reader, count *atomic.Int64) {
	// A message is a type, a length that includes itself, and a body. The first has no type.
	for {
		var length uint32
		if binary.Read(requests, binary.BigEndian, &length) != nil {
			return
		}
		_, _ = requests.Discard(int(length) - 4) // the next read reports an end
		switch message, err := requests.ReadByte(); {
		case err != nil:
			return
		case message == 'Q', message == 'E':
			count.Add(1)
		}
	}
}

// countRedisCommands counts commands until the stream ends. A script is one command.
func countRedisCommands(requests *bufio.Reader, count *atomic.Int64) {
	// A command is the line "*N", and then N strings that each follow a line "$LENGTH".
	for {
		line, err := requests.ReadString('\n')
		if err != nil {
			return
		}
		var length int
		if line[0] == '*' {
			count.Add(1)
		} else if _, err := fmt.Sscanf(line, "$%d", &length); err == nil {
			_, _ = requests.Discard(length + len("\r\n")) // the next read reports an end
		}
	}
}
