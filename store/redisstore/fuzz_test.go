package redisstore

import (
	"bytes"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/errand/errand/internal/dev/testserver"
	"github.com/errand/errand/store"
)

func sampleJob(id byte) store.Job {
	return store.Job{
		ID: store.ID{id}, Lane: store.Lane{Queue: "q", Kind: "k"}, State: store.Enqueued, Changed: 5, Args: []byte("{}"), Meta: []byte{1},
	}
}

// FuzzJob also gives each body a right checksum, which the fuzzer would never find.
func FuzzJob(f *testing.F) {
	job := sampleJob(1)
	job.Labels, job.Due, job.Priority = []string{"a", "b"}, 6, -7
	whole := appendJob(nil, &job, 3, ranked)
	body := whole[headerSize : len(whole)-checksumSize]
	for _, seed := range [][]byte{whole, whole[:headerSize], body, body[:5], nil, {0, 0, 0xfe, 0xff, 0xff, 0xff, 0x7f}} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, stored := range [][]byte{data, seal(slices.Concat(whole[:headerSize], data), headerSize)} {
			var once, again store.Job
			if !decodeJob(&once, string(stored)) {
				continue
			}
			rewritten := appendJob(nil, &once, once.Version, codeOf(once.State))
			if !decodeJob(&again, string(rewritten)) || !reflect.DeepEqual(once, again) {
				t.Fatalf("%x reads as %+v, and after a rewrite as %+v", stored, once, again)
			}
		}
	})
}

func FuzzShelfName(f *testing.F) {
	for _, p := range []stateCode{ranked, codeOf(store.Running), codeOf(store.MaxState)} {
		f.Add(shelf{p, store.ID{'\t'}, store.Lane{Queue: "q", Kind: "k"}}.name())
	}
	f.Add("")
	f.Add("B\t")
	f.Fuzz(func(t *testing.T, name string) {
		if s, ok := parseShelf(name); ok && s.code <= codeOf(store.MaxState) && s.name() != name {
			t.Fatalf("%q reads as %+v, whose name is %q", name, s, s.name())
		}
	})
}

// FuzzInbox puts an entry between two sound ones, whose jobs must still be claimed.
func FuzzInbox(f *testing.F) {
	entry := inboxEntry([]store.Job{sampleJob(1), sampleJob(2)})
	for _, seed := range [][]byte{entry, entry[:len(entry)-9], entry[:8], nil, bytes.Replace(entry, []byte("\x015"), []byte("\x01x"), 1)} {
		f.Add(seed)
	}
	server := testserver.SharedRedis(f)
	s, err := Open(f.Context(), server.StoreURL())
	if err != nil {
		f.Fatal(err)
	}
	defer s.Close()
	f.Fuzz(func(t *testing.T, entry []byte) {
		ctx := t.Context()
		defer func() { s.client.Del(ctx, s.client.Keys(ctx, s.keys.prefix+"*").Val()...) }()
		first, last := sampleJob(0), sampleJob(0)
		first.ID, last.ID = store.ID([]byte("the first job id")), store.ID([]byte("the last job's id"))
		if err := s.client.RPush(ctx, s.keys.inbox, inboxEntry([]store.Job{first}), entry, inboxEntry([]store.Job{last})).Err(); err != nil {
			t.Fatal(err)
		}
		_, claimed, err := s.Exchange(ctx, store.Exchange{Want: []store.Want{{Queue: "q", Kinds: []string{"k"}, N: 1000}}, Owner: store.ID{1}, Now: 9})
		for _, want := range []store.Job{first, last} {
			if !slices.ContainsFunc(claimed, func(j store.Job) bool { return j.ID == want.ID && j.Meta != nil }) {
				t.Fatalf("claimed %+v, %v", claimed, err)
			}
		}
		if _, _, err := s.Jobs(ctx, store.Filter{}, store.Page{Limit: 1000}); err != nil {
			t.Fatal(err)
		}
	})
}

// FuzzURL puts a password into a URL both escaped and, as people do, bare.
func FuzzURL(f *testing.F) {
	for _, seed := range []string{"", "@", "/", "?", "#", "%", ":", "@x/", "@x?prefix=", " ", "\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, middle string) {
		const head, tail = "h3ad", "t4il"
		password := head + middle + tail
		config, err := serverOptions("redis://:" + password + "@127.0.0.1/0")
		if err != nil && (strings.Contains(err.Error(), head) || strings.Contains(err.Error(), tail)) || err == nil && config.Addr != "127.0.0.1:6379" {
			t.Errorf("the password %q spills into %+v, %v", password, config, err)
		}
		config, err = serverOptions("redis://" + url.UserPassword("", password).String() + "@127.0.0.1/0")
		if err != nil || config.Password != password {
			t.Errorf("the escaped password %q did not arrive: %v", password, err)
		}
	})
}

func serverOptions(text string) (*redis.Options, error) {
	a, err := parseURL(text)
	if err != nil {
		return nil, err
	}
	return redis.ParseURL(a.url.String())
}
