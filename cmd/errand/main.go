package main

import (
	"os"
	_ "time/tzdata" // Schedules name zones, and a container may have none.

	"github.com/errand/errand/cmd/errand/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
