package redisstore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// settings is what INFO says, which hosts allow even where they disable CONFIG.
type settings map[string]string

// settings returns nil if this user may not run INFO.
func (s *Store) settings(ctx context.Context) (settings, error) {
	r, err := s.read(ctx, "info")
	if failedInScript(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	info := settings{}
	for line := range strings.Lines(r.column(0).text(0)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		info[name] = value
	}
	return info, nil
}

// unfit says why errand cannot keep jobs in this Redis, if it cannot. The
// volatile policies evict only keys that expire, and errand's never do.
func (info settings) unfit() error {
	if policy := info["maxmemory_policy"]; strings.HasPrefix(policy, "allkeys-") {
		return fmt.Errorf("maxmemory-policy is %s, so Redis may evict jobs; set it to noeviction", policy)
	}
	if info["role"] == "slave" {
		return errors.New("this Redis is a replica; connect to its primary")
	}
	return nil
}

func (info settings) hasReplica() bool {
	replicas, _ := strconv.Atoi(info["connected_slaves"])
	return replicas > 0
}

// persistenceWarning is empty if Redis logs each write.
func (info settings) persistenceWarning() string {
	switch {
	case info == nil:
		return "Redis does not let this user run INFO, so its settings are unchecked and it may lose or evict jobs; give the user +info"
	case info["aof_enabled"] == "1":
		return ""
	case info.hasReplica():
		return "Redis has no append-only file, so if the primary restarts before a replica has taken over, " +
			"both lose every job since the last snapshot, if there is one; set appendonly yes"
	}
	return "Redis has no append-only file and no replica, so a restart can lose every job; set appendonly yes, or add a replica"
}

// Check implements [store.Store].
func (s *Store) Check(ctx context.Context) (warnings []string, err error) {
	info, err := s.settings(ctx)
	if err != nil {
		return nil, err
	}
	if err := info.unfit(); err != nil {
		warnings = append(warnings, err.Error())
	}
	if warning := info.persistenceWarning(); warning != "" {
		warnings = append(warnings, warning)
	}
	if info["aof_last_write_status"] == "err" || info["rdb_last_bgsave_status"] == "err" {
		warnings = append(warnings, "Redis failed to write to its disk; see its log, and free some space")
	}
	used, _ := strconv.ParseFloat(info["used_memory"], 64)
	if limit, _ := strconv.ParseFloat(info["maxmemory"], 64); limit > 0 && used > 0.9*limit {
		warnings = append(warnings, fmt.Sprintf(
			"Redis uses %.0f%% of its maxmemory, and refuses new jobs at 100%%; raise it, or keep fewer ended jobs", 100*used/limit))
	}
	switch err := s.hints.try(ctx); {
	case isForbidden(err):
		warnings = append(warnings, s.hints.forbiddenWarning(err))
	case err != nil && !redis.IsOOMError(err): // A full Redis 8 takes no subscription.
		return nil, s.explain(err)
	}
	return warnings, nil
}
