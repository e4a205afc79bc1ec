package pgstore_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/errand/errand/store/pgstore"
)

func ExampleMigrationSQL() {
	script, err := pgstore.MigrationSQL("jobs")
	if err != nil {
		log.Fatal(err)
	}
	for line := range strings.Lines(script) {
		if rest, ok := strings.CutPrefix(line, "CREATE TABLE "); ok {
			fmt.Println(strings.Fields(rest)[0])
		}
	}
	// Output:
	// "jobs".errand_format
	// "jobs".errand_jobs
	// "jobs".errand_labels
	// "jobs".errand_records
	// "jobs".errand_counts
}
