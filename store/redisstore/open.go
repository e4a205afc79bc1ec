package redisstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// format is the version of the keys' layout. A store records its own, and the
// oldest one whose code may still use it.
const format = 1

const openTimeout = 5 * time.Second

var (
	errNewerFormat = errors.New("a newer errand has changed this store's format; upgrade this program")
	errClusterNode = errors.New("this is a node of a Cluster, and a client for one server would not follow a failover; use redis.NewClusterClient")
	errSentinel    = errors.New("this is a Sentinel; add master_name=NAME to the URL, with the name under which it watches the primary " +
		"(for OpenClient, use redis.NewFailoverClient)")
)

// An Option changes how a store is opened.
type Option func(*options)

type options struct {
	prefix         string
	mustExist      bool
	acceptDataLoss bool
}

// Prefix names the store, so that several can share a Redis: its keys start with
// "{prefix}:". The default is the URL's prefix parameter, or else "errand".
func Prefix(prefix string) Option { return func(o *options) { o.prefix = prefix } }

// MustExist makes opening fail where it would create a store.
func MustExist() Option { return func(o *options) { o.mustExist = true } }

// AcceptDataLoss lets a store be created on a Redis that has neither an
// append-only file nor a replica, and so loses jobs when it restarts. By default
// that is refused. In a URL it is accept_data_loss=true.
func AcceptDataLoss() Option { return func(o *options) { o.acceptDataLoss = true } }

// Open connects to one of these, or with rediss:// to the same over TLS:
//
//	redis://[user:password@]host[:port][/database]    a server, or any node of a Cluster
//	redis://[user:password@]host:port?addr=host:port  several nodes of a Cluster
//	redis://host:port[/database]?master_name=NAME     a Sentinel; addr names more
//
// The parameters are prefix, accept_data_loss, tls_ca_file, tls_cert_file and
// tls_key_file, and those of [redis.ParseURL], [redis.ParseClusterURL] or
// [redis.ParseFailoverURL]. A user and password before a Sentinel's host are the
// Sentinel's; the primary's go in the parameters username and password.
func Open(ctx context.Context, url string, opts ...Option) (*Store, error) {
	a, err := parseURL(url)
	if err != nil {
		return nil, fmt.Errorf("invalid Redis URL: %w", err)
	}
	openAs := func(isCluster bool) (*Store, error) {
		client, where, err := a.connect(isCluster)
		if err != nil {
			return nil, fmt.Errorf("invalid Redis URL: %w", err)
		}
		s, err := open(ctx, client, where, append(a.options, opts...))
		if err != nil {
			return nil, errors.Join(err, client.Close())
		}
		s.ownsClient = true
		return s, nil
	}
	s, err := openAs(false)
	if errors.Is(err, errClusterNode) {
		return openAs(true)
	}
	return s, err
}

// OpenClient uses the program's own client, which may be for Sentinel or a
// Cluster. The client's time-outs apply, and closing the store leaves it open.
func OpenClient(ctx context.Context, client redis.UniversalClient, opts ...Option) (*Store, error) {
	switch client.(type) {
	case nil:
		return nil, errors.New("the Redis client is nil")
	case *redis.Ring:
		return nil, errors.New("a redis.Ring cannot keep jobs, since it moves on to an empty server when one is down")
	}
	return open(ctx, client, describe(client), opts)
}

func describe(client redis.UniversalClient) string {
	switch c := client.(type) {
	case *redis.ClusterClient:
		return "Redis Cluster"
	case *redis.Client:
		return fmt.Sprintf("Redis %s/%d", c.Options().Addr, c.Options().DB)
	}
	return "Redis"
}

func open(ctx context.Context, client redis.UniversalClient, where string, opts []Option) (*Store, error) {
	o := options{prefix: "errand"}
	for _, apply := range opts {
		apply(&o)
	}
	if o.prefix == "" || strings.ContainsAny(o.prefix, "{}") {
		return nil, fmt.Errorf("the Redis key prefix %q must not be empty or hold braces", o.prefix)
	}
	s := &Store{client: client, name: fmt.Sprintf("%s (prefix %s)", where, o.prefix), keys: newKeys(o.prefix)}
	s.lister = s.list

	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	if err := s.checkMode(ctx); err != nil {
		return nil, err
	}
	if err := s.prepare(ctx, o); err != nil {
		return nil, err
	}
	s.hints = startHints(client, s.keys.hints, s.name)
	return s, nil
}

// checkMode makes sure that a client for one server has not reached a Sentinel or
// a node of a Cluster. It asks with HELLO, which every user may run.
func (s *Store) checkMode(ctx context.Context) error {
	if _, forOneServer := s.client.(*redis.Client); !forOneServer {
		return nil
	}
	hello := redis.NewMapStringInterfaceCmd(ctx, "hello")
	// If Redis refuses HELLO for a reason that matters, it refuses the next command too.
	if err := s.client.Process(ctx, hello); err != nil && !isAnswer(err) {
		return explainFirstContact(s.explain(err))
	}
	switch hello.Val()["mode"] {
	case "cluster":
		return s.explain(errClusterNode)
	case "sentinel":
		return s.explain(errSentinel)
	}
	return nil
}

// prepare makes sure that Redis is fit for jobs and holds a store that this code can use.
func (s *Store) prepare(ctx context.Context, o options) error {
	r, err := s.read(ctx, "format")
	if err != nil {
		return explainFirstContact(err)
	}
	formats := r.column(0)
	if formats.number(1) > format {
		return fmt.Errorf("%s: %w (the store has format %d, and this program %d)", s.name, errNewerFormat, formats.number(0), format)
	}
	exists := formats.has(0)
	if !exists && o.mustExist {
		return fmt.Errorf("%s holds no errand store; check the URL, or create one with errand migrate", s.name)
	}

	info, err := s.settings(ctx)
	if err != nil {
		return err
	}
	if err := info.unfit(); err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	if risk := info.persistenceWarning(); risk != "" && !o.acceptDataLoss {
		if !exists && !info.hasReplica() {
			return fmt.Errorf("%s: no store was created: %s. To accept the risk instead, "+
				"add accept_data_loss=true to the URL, or pass redisstore.AcceptDataLoss()", s.name, risk)
		}
		slog.WarnContext(ctx, risk, "store", s.name)
	}
	if !exists {
		_, err = s.execute(ctx, writeScript, s.newProgram(), nil) // Any write records the format.
	}
	return err
}

// explainFirstContact adds the likely mistake to the error of a store's first command.
func explainFirstContact(err error) error {
	says := func(text string) bool { return strings.Contains(strings.ToLower(err.Error()), text) }
	switch {
	case !isAnswer(err):
		return fmt.Errorf("cannot reach %w", err)
	case redis.HasErrorPrefix(err, "Error compiling script"): // Older servers take a script's flags for Lua.
		return fmt.Errorf("errand needs Redis 7 or later: %w", err)
	case errors.Is(err, redis.Nil):
		return fmt.Errorf("no Sentinel watches a primary of this name; check master_name: %w", err)
	case says("unknown command 'sentinel'"):
		return fmt.Errorf("this is no Sentinel; give a Sentinel's address, or leave out master_name: %w", err)
	case says("unknown command 'select'"), says("unknown command 'cluster'"):
		return fmt.Errorf("if this is a Sentinel, add master_name=NAME to the URL: %w", err)
	case says("cluster support disabled"):
		return fmt.Errorf("this is no Cluster; addr is only for further nodes of one, or further Sentinels: %w", err)
	case redis.IsAuthError(err) && says("sentinel"):
		return fmt.Errorf("%w (a Sentinel's password goes before its host, and the primary's in the password parameter)", err)
	}
	return err
}
