package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// format is the version of the keys' layout. A store records its own, and the
// oldest one whose code may still use it.
const format = 1

const openTimeout = 5 * time.Second

var errNewerFormat = errors.New("a newer errand has changed this store's format; upgrade this program")

// An Option changes how a store is opened.
type Option func(*options)

type options struct {
	prefix    string
	mustExist bool
}

// Prefix names the store, so that several can share a Redis: its keys start with
// "{prefix}:". The default is the URL's prefix parameter, or else "errand".
func Prefix(prefix string) Option { return func(o *options) { o.prefix = prefix } }

// MustExist makes opening fail where it would create a store.
func MustExist() Option { return func(o *options) { o.mustExist = true } }

// Open connects to redis://[user:password@]host[:port][/database], or to
// rediss:// for TLS. The URL's parameters are prefix and those of [redis.ParseURL].
func Open(ctx context.Context, url string, opts ...Option) (*Store, error) {
	config, urlOptions, err := parseURL(url)
	if err != nil {
		return nil, fmt.Errorf("invalid Redis URL: %w", err)
	}
	client := redis.NewClient(config)
	s, err := OpenClient(ctx, client, append(urlOptions, opts...)...)
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	s.ownsClient = true
	return s, nil
}

// parseURL's errors quote nothing that could be a password.
func parseURL(text string) (*redis.Options, []Option, error) {
	u, err := url.Parse(text)
	if !strings.Contains(text, "://") {
		return nil, nil, errors.New("it must start with redis:// or rediss://, as in redis://localhost:6379")
	}
	// A password with a bare / ? or # ends the host early, and spills over.
	if err != nil || strings.Contains(u.EscapedPath()+u.RawQuery, "@") || strings.Contains(text, "#") {
		return nil, nil, errors.New("check its host and port, and percent-encode any of / ? # @ % in its password or parameters")
	}
	if u.Scheme != "redis" && u.Scheme != "rediss" || u.Host == "" {
		return nil, nil, errors.New("it must start with redis:// or rediss:// and a host")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, nil, errors.New("its parameters are malformed")
	}
	var opts []Option
	if query.Has("prefix") {
		opts = append(opts, Prefix(query.Get("prefix")))
		query.Del("prefix")
	}
	u.RawQuery = query.Encode()
	config, err := redis.ParseURL(u.String())
	if err != nil {
		return nil, nil, err
	}
	config.ContextTimeoutEnabled = true
	// The store has no use for RESP3's pushes, and looking for them costs system calls.
	config.Protocol = cmp.Or(config.Protocol, 2)
	config.PipelinePoolSize = cmp.Or(config.PipelinePoolSize, -1) // one pool is enough
	config.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return config, opts, nil
}

// OpenClient uses the program's own client, which may be for Sentinel or a
// Cluster. The client's time-outs apply, and closing the store leaves it open.
func OpenClient(ctx context.Context, client redis.UniversalClient, opts ...Option) (*Store, error) {
	o := options{prefix: "errand"}
	for _, apply := range opts {
		apply(&o)
	}
	if o.prefix == "" || strings.ContainsAny(o.prefix, "{}") {
		return nil, fmt.Errorf("the Redis key prefix %q must not be empty or hold braces", o.prefix)
	}
	where := "Redis"
	switch c := client.(type) {
	case nil:
		return nil, errors.New("the Redis client is nil")
	case *redis.Ring:
		return nil, errors.New("a redis.Ring cannot keep jobs, since it moves on to an empty server when one is down")
	case *redis.ClusterClient:
		where = "Redis Cluster"
	case *redis.Client:
		where = fmt.Sprintf("Redis %s/%d", c.Options().Addr, c.Options().DB)
	}
	s := &Store{client: client, name: fmt.Sprintf("%s (prefix %s)", where, o.prefix), keys: newKeys(o.prefix)}

	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	if err := s.prepare(ctx, o.mustExist); err != nil {
		return nil, err
	}
	s.hints = startHints(client, s.keys.hints)
	return s, nil
}

// prepare makes sure that Redis is fit for jobs and holds a store that this code can use.
func (s *Store) prepare(ctx context.Context, mustExist bool) error {
	r, err := s.read(ctx, "format")
	if err != nil {
		return explainFirstContact(err)
	}
	formats := r.column(0)
	if formats.number(1) > format {
		return fmt.Errorf("%s: %w (the store has format %d, and this program %d)", s.name, errNewerFormat, formats.number(0), format)
	}
	if !formats.has(0) && mustExist {
		return fmt.Errorf("%s holds no errand store; check the URL, or create one with errand migrate", s.name)
	}

	info, err := s.settings(ctx)
	if err != nil {
		return err
	}
	if err := info.unfit(); err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	if warning := s.persistenceWarning(ctx, info); warning != "" {
		slog.WarnContext(ctx, warning, "store", s.name)
	}
	if !formats.has(0) {
		_, err = s.execute(ctx, writeScript, s.newProgram(0), nil) // any write records the format
	}
	return err
}

func explainFirstContact(err error) error {
	if !isAnswer(err) {
		return fmt.Errorf("cannot reach %w", err)
	}
	// Older servers take a script's flags for Lua.
	if redis.HasErrorPrefix(err, "Error compiling script") {
		return fmt.Errorf("errand needs Redis 7 or later: %w", err)
	}
	return err
}
