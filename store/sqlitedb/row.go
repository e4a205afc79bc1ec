package sqlitedb

import (
	"bytes"
	"database/sql"
	"fmt"
	"strings"

	"github.com/errand/errand/store"
)

const argsColumn = `coalesce(args, (SELECT a.args FROM errand_args a WHERE a.id = j.id))`

// integer scans without the detour through text that database/sql takes.
type integer int64

func (i *integer) Scan(value any) error {
	n, ok := value.(int64)
	if !ok {
		return fmt.Errorf("a %T is not an integer", value)
	}
	*i = integer(n)
	return nil
}

// jobRow receives the columns of errand_jobs.
type jobRow struct {
	seq, lane, state, changed, due, priority, version, claims integer
	id, owner, labels, args, meta                             sql.RawBytes
}

func (r *jobRow) job(lane store.Lane, withArgs bool) store.Job {
	j := store.Job{
		Lane: lane, Priority: int32(r.priority), Version: int64(r.version), Claims: int(r.claims),
		State: store.State(r.state), Was: store.State(r.state), Changed: store.Time(r.changed), Due: store.Time(r.due),
	}
	copy(j.ID[:], r.id)
	copy(j.Owner[:], r.owner)
	if len(r.labels) > 0 {
		j.Labels = strings.Split(string(r.labels), "\n")
	}
	if withArgs {
		if len(r.args) == 0 {
			return j // damaged
		}
		j.Args = bytes.Clone(r.args)
	}
	if len(r.meta) > 0 {
		j.Meta = bytes.Clone(r.meta)
	}
	return j
}
