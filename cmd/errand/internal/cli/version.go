package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

type versionJSON struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// readVersion returns what the Go toolchain stamped: a tag, or a commit's pseudo-version.
func readVersion() versionJSON {
	v := versionJSON{"(devel)", runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		v.Version = cmp.Or(info.Main.Version, v.Version)
	}
	return v
}

func versionCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:   "version",
		Short: "Print errand's version",
		Args:  takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			out, v := newOutput(cmd), readVersion()
			if out.json {
				out.printJSON(v)
			} else {
				out.printf("errand %s %s %s", v.Version, v.Go, v.Platform)
			}
			return out.flush()
		},
	})
}
