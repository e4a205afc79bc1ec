package anystore

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/errand/errand/store"
	"github.com/errand/errand/store/memstore"
	"github.com/errand/errand/store/pgstore"
	"github.com/errand/errand/store/redisstore"
	"github.com/errand/errand/store/sqlitestore"
)

// An Option changes how Open works.
type Option func(*options)

type options struct{ mustExist bool }

// MustExist makes Open fail where it would create a store, which memory: always does.
func MustExist() Option { return func(o *options) { o.mustExist = true } }

// Open opens the store at url, which is one of:
//
//	errand.db, /var/lib/errand.db, C:\data\errand.db   a SQLite file
//	sqlite:PATH                                        a SQLite file, whatever its name
//	postgres://…, postgresql://…                       see [pgstore.Open]
//	redis://…, rediss://…                              a server, a Cluster or Sentinel; see [redisstore.Open]
//	memory:                                            a new store in this process
//
// Text that looks like another kind of address is an error, not a file name.
func Open(ctx context.Context, url string, opts ...Option) (store.Store, error) {
	var o options
	for _, apply := range opts {
		apply(&o)
	}
	which, address, err := parse(url)
	if err != nil {
		return nil, fmt.Errorf("%w; use a file path, sqlite:PATH, memory:, postgres://… or redis://…", err)
	}
	switch which {
	case sqlite:
		return asStore(sqlitestore.Open(ctx, address, onlyIf(o.mustExist, sqlitestore.MustExist())...))
	case postgres:
		return asStore(pgstore.Open(ctx, address, onlyIf(o.mustExist, pgstore.MustExist())...))
	case redis:
		return asStore(redisstore.Open(ctx, address, onlyIf(o.mustExist, redisstore.MustExist())...))
	}
	if o.mustExist {
		return nil, errors.New("a memory: store belongs to the process that made it; to share jobs, use a file path, postgres://… or redis://…")
	}
	return memstore.New(), nil
}

// SQLitePath returns the file that url names, if it names a SQLite store.
func SQLitePath(url string) (path string, ok bool) {
	which, path, err := parse(url)
	if err != nil || which != sqlite || path == "" || path == ":memory:" {
		return "", false
	}
	return path, true
}

func onlyIf[T any](wanted bool, option T) []T {
	if wanted {
		return []T{option}
	}
	return nil
}

// asStore keeps a nil pointer from becoming a store that is not nil.
func asStore(s store.Store, err error) (store.Store, error) {
	if err != nil {
		return nil, err
	}
	return s, nil
}

type backend int

const (
	sqlite backend = iota + 1
	postgres
	redis
	memory
)

var (
	withScheme  = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://`)
	windowsPath = regexp.MustCompile(`^[A-Za-z]:[/\\]`)
	// Only the first name in a path counts, so that ./a=b is a file.
	keyValue = regexp.MustCompile(`^[^/\\]*=`)
	// Likewise for a colon, unless it starts a password or a URL.
	hostLike = regexp.MustCompile(`^[^/\\]*:|:.*@|://`)
)

// parse quotes only a scheme in its errors: any other part may be a password.
func parse(url string) (which backend, address string, err error) {
	scheme, rest, hasColon := strings.Cut(url, ":")
	scheme = strings.ToLower(scheme)
	if !hasColon {
		scheme = ""
	}
	switch {
	case strings.TrimSpace(url) == "":
		return 0, "", errors.New("the store URL is empty")
	case scheme == "memory" && rest == "":
		return memory, "", nil
	case scheme == "sqlite" && strings.HasPrefix(rest, "//"):
		return 0, "", errors.New("a sqlite: URL has no // before its path")
	case scheme == "sqlite":
		return sqlite, rest, nil
	case withScheme.MatchString(url):
		switch scheme {
		case "postgres", "postgresql":
			return postgres, scheme + ":" + rest, nil
		case "redis", "rediss":
			return redis, scheme + ":" + rest, nil
		}
		return 0, "", fmt.Errorf("the store URL has the unknown scheme %q", scheme+"://")
	case windowsPath.MatchString(url):
		return sqlite, url, nil
	case keyValue.MatchString(url):
		return 0, "", errors.New("the store URL looks like a key=value connection string")
	case hostLike.MatchString(url):
		return 0, "", errors.New("the store URL looks like an address, but not one of a known form")
	}
	return sqlite, url, nil
}
