package redisstore

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/errand/errand/store"
)

// chunk is how many items go into one command or one read.
const chunk = 1000

//go:embed lua
var luaFiles embed.FS

var (
	readScript = newScript("no-writes", "prelude", "settled", "read")
	// shelveAndReadScript stands in for readScript while the inbox has jobs.
	shelveAndReadScript = newScript("allow-oom", "prelude", "inbox", "read")
	// A full Redis refuses addScript, which is for the changes that need room.
	// It still runs writeScript, so that jobs can end and be deleted.
	addScript   = newScript("", "prelude", "inbox", "layout", "claim", "write")
	writeScript = newScript("allow-oom", "prelude", "inbox", "layout", "claim", "write")
	mendScript  = newScript("allow-oom", "prelude", "mend")
)

type script struct{ source, hash string }

func newScript(flags string, files ...string) script {
	var source strings.Builder
	source.WriteString("#!lua flags=" + flags + "\n")
	for _, name := range files {
		text, err := luaFiles.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err)
		}
		source.Write(text)
	}
	return script{source.String(), redis.NewScript(source.String()).Hash()}
}

// newCall starts the command that runs a script; its ARGV is appended.
//
// A script works out most of its keys itself, which would be unsafe while a
// Cluster moves their slot. So it declares one key that exists and one that
// never does, and until the move is over both nodes answer TRYAGAIN.
func (s *Store) newCall(capacity int) []any {
	return append(make([]any, 0, 5+capacity), nil, nil, "2", s.keys.format, s.keys.prefix)
}

// run sends a call, and sends the script itself if Redis does not know it.
func (s *Store) run(ctx context.Context, sc script, call []any, send func(*redis.Cmd) error) (reply, error) {
	call[0], call[1] = "evalsha", sc.hash
	cmd := redis.NewCmd(ctx, call...)
	err := send(cmd)
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		call[0], call[1] = "eval", sc.source
		cmd = redis.NewCmd(ctx, call...)
		err = send(cmd)
	}
	if err != nil {
		return nil, s.explain(err)
	}
	return cmd.Slice()
}

// read runs the named part of lua/read.lua.
func (s *Store) read(ctx context.Context, name string, args ...any) (reply, error) {
	call := append(append(s.newCall(len(args)+1), args...), name)
	send := func(cmd *redis.Cmd) error { return s.sendRead(ctx, cmd) }
	r, err := s.run(ctx, readScript, call, send)
	if redis.HasErrorPrefix(err, "ERRANDINBOX") {
		return s.run(ctx, shelveAndReadScript, call, send)
	}
	return r, err
}

// write runs a script at most once. Redis names the script in the error of one
// that failed midway; its other errors mean that nothing was written.
func (s *Store) write(ctx context.Context, sc script, call []any) (reply, error) {
	var end lastArg
	return s.run(ctx, sc, append(call, &end), func(cmd *redis.Cmd) error {
		end.sent = false
		err := s.send(ctx, sentOnce{cmd}, end.unsent)
		return end.outcome(err, isAnswer(err) && !failedInScript(err))
	})
}

// sentOnce keeps go-redis from repeating a command whose reply was lost, as the
// repeat would find the guards stale and report a write as a conflict.
type sentOnce struct{ *redis.Cmd }

func (sentOnce) NoRetry() bool { return true }

// lastArg ends a write, and notes when go-redis comes to send it. Until then
// Redis cannot have run the write.
type lastArg struct {
	data []byte
	sent bool
}

func (a *lastArg) MarshalBinary() ([]byte, error) {
	a.sent = true
	return a.data, nil
}

func (a *lastArg) unsent() bool { return !a.sent }

// outcome marks the error of a write that may have happened.
func (a *lastArg) outcome(err error, refused bool) error {
	if err != nil && a.sent && !refused {
		return fmt.Errorf("%w: %w", store.ErrUnknown, err)
	}
	return err
}

// isAnswer reports whether err came from Redis, rather than from the way there.
func isAnswer(err error) bool {
	var answer redis.Error
	return errors.As(err, &answer)
}

func failedInScript(err error) bool {
	return isAnswer(err) && strings.Contains(err.Error(), "user_script")
}

// explain names the store in err, and says what to do about it.
func (s *Store) explain(err error) error {
	var advice string
	switch {
	case redis.HasErrorPrefix(err, "ERRANDFORMAT"):
		err = errNewerFormat
	case redis.IsOOMError(err):
		err = fmt.Errorf("%w: Redis is out of memory; delete old jobs or raise maxmemory: %w", store.ErrFull, err)
	case redis.HasErrorPrefix(err, "MISCONF"):
		advice = "Redis cannot write to its disk: "
	case redis.IsAuthError(err):
		advice = "wrong or missing user name or password: "
	case redis.IsPermissionError(err):
		advice = fmt.Sprintf("this user lacks a right, and errand needs %s: ", s.keys.aclRules())
	}
	return fmt.Errorf("%s: %s%w", s.name, advice, err)
}

// reply is what a script returns: lists of strings, of which some may be nil.
type reply []any

type column []any

// column returns a list, which is empty if the script left it out.
func (r reply) column(i int) column {
	if i >= len(r) {
		return nil
	}
	c, _ := r[i].([]any)
	return c
}

// text returns a string, which is empty if it is nil.
func (c column) text(i int) string {
	text, _ := c[i].(string)
	return text
}

// bytes returns nil for an empty string too.
func (c column) bytes(i int) []byte {
	if text := c.text(i); text != "" {
		return []byte(text)
	}
	return nil
}

func (c column) has(i int) bool { return c[i] != nil }
