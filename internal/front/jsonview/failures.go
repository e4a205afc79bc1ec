package jsonview

import (
	"time"

	"github.com/errand/errand"
)

// FailureGroup is the jobs of one kind and state whose errors have one cause.
type FailureGroup struct {
	ID       string           `json:"id" doc:"Selects the group's jobs, as the filter's group. Empty for the jobs beyond 10,000 groups."`
	Kind     string           `json:"kind"`
	State    errand.State     `json:"state" enum:"failed,retrying"`
	Error    string           `json:"error" doc:"The start of the latest job's error."`
	Count    int              `json:"count"`
	Latest   time.Time        `json:"latest"`
	Example  errand.ID        `json:"example" doc:"The latest job."`
	Variants []FailureVariant `json:"variants" doc:"Up to 10 of the ways in which its errors start, commonest first."`
}

// FailureVariant is one wording of a group's error.
type FailureVariant struct {
	Error   string    `json:"error"`
	Count   int       `json:"count"`
	Example errand.ID `json:"example"`
}

// NewFailureGroup keeps every field.
func NewFailureGroup(g errand.FailureGroup) FailureGroup {
	variants := List(g.Variants, func(v errand.FailureVariant) FailureVariant { return FailureVariant(v) })
	return FailureGroup{g.ID, g.Kind, g.State, g.Error, g.Count, g.Latest, g.Example, variants}
}
