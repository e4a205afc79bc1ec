package cron_test

import (
	"fmt"
	"log"
	"time"

	"github.com/errand/errand/cron"
)

// New York has no 02:30 on 8 March 2026, so that day's firing comes when the gap ends.
func Example() {
	schedule, err := cron.Parse("CRON_TZ=America/New_York 30 2 * * *")
	if err != nil {
		log.Fatal(err)
	}
	t := time.Date(2026, time.March, 7, 0, 0, 0, 0, schedule.Location())
	for range 3 {
		t, _ = schedule.Next(t)
		fmt.Println(t.Format("Jan 2 15:04 MST"))
	}
	// Output:
	// Mar 7 02:30 EST
	// Mar 8 03:00 EDT
	// Mar 9 02:30 EDT
}

func ExampleParse_dialects() {
	newYear := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	for _, spec := range []string{"hangfire:0 0 13 * FRI", "unix:0 0 13 * FRI"} {
		schedule, err := cron.Parse(spec)
		if err != nil {
			log.Fatal(err)
		}
		next, _ := schedule.Next(newYear)
		fmt.Println(next.Format("Monday 2 January"))
	}
	// Output:
	// Friday 13 February
	// Friday 2 January
}
