package redisstore

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// address is a store's URL, split into errand's part and go-redis's. No error
// about it quotes anything that could be a password.
type address struct {
	url     *url.URL // It lacks errand's own parameters.
	options []Option
	files   tlsFiles
}

func parseURL(text string) (*address, error) {
	u, err := url.Parse(text)
	if !strings.Contains(text, "://") {
		return nil, errors.New("it must start with redis:// or rediss://, as in redis://localhost:6379")
	}
	// A password with a bare / ? or # ends the host early, and spills over.
	if err != nil || strings.Contains(u.EscapedPath()+u.RawQuery, "@") || strings.Contains(text, "#") {
		return nil, errors.New("check its host and port, and percent-encode any of / ? # @ % in its password or parameters")
	}
	if u.Scheme != "redis" && u.Scheme != "rediss" || u.Host == "" {
		return nil, errors.New("it must start with redis:// or rediss:// and a host")
	}
	if strings.Contains(u.Host, ",") {
		return nil, errors.New("it takes one host; name each further Cluster node or Sentinel with addr=HOST:PORT")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errors.New("its parameters are malformed")
	}
	take := func(name string) string {
		defer query.Del(name)
		return query.Get(name)
	}

	a := &address{url: u}
	ca, cert, key := take("tls_ca_file"), take("tls_cert_file"), take("tls_key_file")
	if ca+cert+key != "" && u.Scheme != "rediss" {
		return nil, errors.New("it names files for TLS, so it must start with rediss://")
	}
	if query.Has("prefix") {
		a.options = append(a.options, Prefix(take("prefix")))
	}
	accepted, err := strconv.ParseBool(cmp.Or(take("accept_data_loss"), "false"))
	if err != nil {
		return nil, errors.New("accept_data_loss must be true or false")
	}
	if accepted {
		a.options = append(a.options, AcceptDataLoss())
	}
	for _, name := range []string{"read_only", "replica_only", "route_by_latency", "route_randomly"} {
		if query.Has(name) {
			return nil, fmt.Errorf("errand uses only the primary, so leave out %s", name)
		}
	}

	query.Set("context_timeout_enabled", "true")
	// The store has no use for RESP3's pushes, and looking for them costs system calls.
	query.Set("protocol", cmp.Or(query.Get("protocol"), "2"))
	query.Set("pipeline_pool_size", cmp.Or(query.Get("pipeline_pool_size"), "-1")) // One pool is enough.
	u.RawQuery = query.Encode()
	return a, a.files.read(ca, cert, key)
}

// connect makes the client that the URL's parameters ask for, and says what to call it in errors.
func (a *address) connect(isCluster bool) (client redis.UniversalClient, where string, err error) {
	switch query := a.url.Query(); {
	case isCluster, query.Has("addr") && !query.Has("master_name"):
		return connectToCluster(a)
	case query.Has("master_name"):
		return connectThroughSentinel(a)
	}
	return connectToServer(a)
}

func connectToServer(a *address) (redis.UniversalClient, string, error) {
	config, err := redis.ParseURL(a.url.String())
	if err != nil {
		return nil, "", err
	}
	config.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	config.Dialer = a.files.dialer(config.TLSConfig, config.DialTimeout, config.Protocol)
	client := redis.NewClient(config)
	return client, describe(client), nil
}

func connectToCluster(a *address) (redis.UniversalClient, string, error) {
	// go-redis would ignore the number, and open the store of another database.
	if database := strings.Trim(a.url.Path, "/"); database != "" && database != "0" {
		return nil, "", errors.New("errand uses only database 0 of a Cluster; keep stores apart with prefix=NAME")
	}
	config, err := redis.ParseClusterURL(a.url.String())
	if err != nil {
		return nil, "", err
	}
	// go-redis would dial a machine that is down for 25 s before it asked the next node.
	config.DialTimeout = cmp.Or(config.DialTimeout, 2*time.Second)
	config.DialerRetries = cmp.Or(config.DialerRetries, 1)
	config.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	config.Dialer = a.files.dialer(config.TLSConfig, config.DialTimeout, config.Protocol)
	return redis.NewClusterClient(config), "Redis Cluster " + config.Addrs[0], nil
}

func connectThroughSentinel(a *address) (redis.UniversalClient, string, error) {
	config, err := redis.ParseFailoverURL(a.url.String())
	if err != nil && a.url.Query().Has("password") {
		// What follows a bare & in the password would be quoted as a parameter.
		return nil, "", errors.New("its database or a parameter is wrong; check them, and percent-encode any of & + in the password parameter")
	}
	if err != nil {
		return nil, "", err
	}
	if config.MasterName == "" {
		return nil, "", errors.New("master_name must not be empty")
	}
	config.Dialer = a.files.dialer(config.TLSConfig, config.DialTimeout, config.Protocol)
	where := fmt.Sprintf("Redis %s/%d through Sentinel %s", config.MasterName, config.DB, config.SentinelAddrs[0])
	return redis.NewFailoverClient(config), where, nil
}
