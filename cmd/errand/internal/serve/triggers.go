package serve

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/engine/refusal"
	"github.com/errand/errand/script"
	"github.com/errand/errand/trigger/azurequeue"
)

// triggerSettings are an entry of the config file's triggers.
type triggerSettings struct {
	azurequeue.Config
	Script, Command, HTTPJob string
}

// A trigger is an entry of triggers that has been checked.
type trigger struct {
	name, kind, address string
	config              azurequeue.Config
	toScript            bool
}

func (d *declarations) addTrigger(name string, all *Settings) (err error) {
	s := all.Triggers[name]
	t := trigger{name: name, config: s.Config, toScript: s.Script != ""}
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

// kind returns the kind that the messages become. It does not look for a script, which may be deployed later.
func (s *triggerSettings) kind(all *Settings) (string, error) {
	_, isHTTPJob := all.HTTPJobs[s.HTTPJob]
	var command *commandSettings
	for name, entry := range all.Commands {
		if strings.EqualFold(name, s.Command) {
			command = &entry
		}
	}
	switch targets := []string{s.Script, s.Command, s.HTTPJob}; {
	case len(slices.DeleteFunc(targets, func(name string) bool { return name == "" })) != 1:
		return "", errors.New("it needs exactly one of script, command and http-job")
	case s.Script != "":
		kind := script.Ref{Name: s.Script, Type: script.Triggered}.Kind()
		return kind, refusal.CheckName("the script's name", kind)
	case command != nil && command.Stdin != nil:
		return "", fmt.Errorf("the command %s has a stdin of its own, so it would never see a message", s.Command)
	case command != nil:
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
		// Each run would fail at once, and the whole queue would end up as poison.
		if t.toScript && siteSettings().Stopped {
			s.loggerOf("triggers/"+t.name).Warn("messages stay in their queue", "reason", script.ErrAllStopped)
			continue
		}
		service, err := azurequeue.NewByName(s.client, s.server, t.kind, t.config)
		if err != nil {
			return err
		}
		s.host.Add("triggers/"+t.name, service)
	}
	return nil
}
