package main

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"runtime/pprof"

	"github.com/google/pprof/profile"
)

// profiles adds up the profiles of many timed parts. The zero value takes none.
type profiles struct {
	cpuPath, memPath string
	cpu, mem         []*profile.Profile
}

func (p *profiles) start(t *trial) (stop func()) {
	var before *profile.Profile
	if p.memPath != "" {
		before = allocations(t)
		before.Scale(-1)
	}
	var cpu bytes.Buffer
	if p.cpuPath != "" {
		t.must(pprof.StartCPUProfile(&cpu))
	}
	return func() {
		if p.cpuPath != "" {
			pprof.StopCPUProfile()
			p.cpu = append(p.cpu, parseProfile(t, &cpu))
		}
		if p.memPath != "" {
			p.mem = append(p.mem, before, allocations(t))
		}
	}
}

// allocations returns all that the process has allocated so far.
func allocations(t *trial) *profile.Profile {
	runtime.GC() // the profile is as of the last collection
	var data bytes.Buffer
	t.must(pprof.Lookup("allocs").WriteTo(&data, 0))
	return parseProfile(t, &data)
}

func parseProfile(t *trial, data *bytes.Buffer) *profile.Profile {
	parsed, err := profile.Parse(data)
	t.must(err)
	return parsed
}

// add reads the files that another process's profiles wrote.
func (p *profiles) add(t *trial, cpuPath, memPath string) {
	read := func(path string, into *[]*profile.Profile) {
		if path != "" {
			data, err := os.ReadFile(path)
			t.must(err)
			*into = append(*into, parseProfile(t, bytes.NewBuffer(data)))
		}
	}
	read(cpuPath, &p.cpu)
	read(memPath, &p.mem)
}

func (p *profiles) write() error {
	return errors.Join(writeMerged(p.cpuPath, p.cpu), writeMerged(p.memPath, p.mem))
}

func writeMerged(path string, parts []*profile.Profile) error {
	if len(parts) == 0 {
		return nil
	}
	merged, err := profile.Merge(parts)
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(merged.Write(file), file.Close())
}
