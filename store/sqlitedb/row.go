package sqlitedb

import (
	"bytes"
	"database/sql"
	"strings"

	"github.com/errand/errand/store"
)

const argsColumn = `coalesce(args, (SELECT a.args FROM errand_args a WHERE a.id = j.id))`

// jobRow receives the columns of errand_jobs.
type jobRow struct {
	seq, lane, state, changed, due, priority, version, claims int64
	id, owner, labels, args, meta                             sql.RawBytes
}

func (r *jobRow) job(lane store.Lane, withArgs bool) store.Job {
	j := store.Job{
		Lane: lane, Priority: int32(r.priority), Version: r.version, Claims: int(r.claims),
		State: store.State(r.state), Was: store.State(r.state), Changed: store.Time(r.changed), Due: store.Time(r.due),
	}
	copy(j.ID[:], r.id)
	copy(j.Owner[:], r.owner)
	if len(r.labels) > 0 {
		j.Labels = strings.Split(string(r.labels), "\n")
	}
	if withArgs {
		if len(r.args) == 0 {
			return j // A job without arguments is damaged, so it gets no Meta.
		}
		j.Args = bytes.Clone(r.args)
	}
	if len(r.meta) > 0 {
		j.Meta = bytes.Clone(r.meta)
	}
	return j
}
