// Package webjobs has the spellings of Azure WebJobs that runs and the REST API share.
package webjobs

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/errand/errand"
)

// ScheduleTrigger and the schedule make up the trigger of a script's scheduled run.
const ScheduleTrigger = "Schedule - "

// RunID returns the WEBJOBS_RUN_ID of a job: the time in its ID as Kudu writes it, to a tenth of a millisecond.
func RunID(id errand.ID) string {
	const fractionUnit = 256 * time.Nanosecond
	head := binary.BigEndian.Uint64(id[:8])
	fraction := min(time.Duration(head&0xfff)*fractionUnit, time.Millisecond-1)
	t := time.UnixMilli(int64(head >> 16)).Add(fraction).UTC()
	return fmt.Sprintf("%s%04d", t.Format("20060102150405"), t.Nanosecond()/100_000)
}
