package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/errand/errand/internal/lifecycle"
	"github.com/errand/errand/script"
	"github.com/errand/errand/trigger/azurequeue"
)

// triggerSettings are an entry of the config file's triggers.
type triggerSettings struct {
	azurequeue.Config
	Script, Command, HTTPJob string
}

// A trigger is triggerSettings, checked.
type trigger struct {
	name, kind, address string
	config              azurequeue.Config
}

func (d *declarations) addTrigger(name string, all *settings) (err error) {
	s := all.Triggers[name]
	t := trigger{name: name, config: s.Config}
	t.config.Queue = cmp.Or(s.Queue, name)
	if t.kind, err = s.kind(all); err != nil {
		return err
	}
	if t.address, err = t.config.Address(); err != nil {
		return err
	}
	if i := slices.IndexFunc(d.triggers, func(other trigger) bool { return other.address == t.address }); i >= 0 {
		return fmt.Errorf("the trigger %s reads the same queue, and each message would go to only one of them", d.triggers[i].name)
	}
	d.triggers = append(d.triggers, t)
	return nil
}

// kind cannot check a script, which may be deployed later.
func (s *triggerSettings) kind(all *settings) (string, error) {
	_, isHTTPJob := all.HTTPJobs[s.HTTPJob]
	isCommand := slices.ContainsFunc(slices.Collect(maps.Keys(all.Commands)), func(name string) bool { return strings.EqualFold(name, s.Command) })
	switch targets := []string{s.Script, s.Command, s.HTTPJob}; {
	case len(slices.DeleteFunc(targets, func(name string) bool { return name == "" })) != 1:
		return "", errors.New("it needs exactly one of script, command and http-job")
	case s.Script != "":
		kind := script.Ref{Name: s.Script, Type: script.Triggered}.Kind()
		return kind, lifecycle.CheckName("the script's name", kind)
	case isCommand:
		return script.Ref{Name: s.Command, Type: script.Declared}.Kind(), nil
	case isHTTPJob:
		return s.HTTPJob, nil
	case s.Command != "":
		return "", fmt.Errorf("commands has no entry %q", s.Command)
	}
	return "", fmt.Errorf("http-jobs has no entry %q", s.HTTPJob)
}

func (s *serving) addTriggers() error {
	for _, t := range s.declared.triggers {
		service, err := azurequeue.NewByName(s.client, s.server, t.kind, t.config)
		if err != nil {
			return err
		}
		s.host.Add("triggers/"+t.name, service)
	}
	return nil
}
