package kudu

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/script"
	"github.com/errand/errand/script/internal/webjobs"
)

const externalTrigger = "External - "

type job struct {
	*triggeredJob
	*continuousJob
	Name         string          `json:"name"`
	RunCommand   string          `json:"run_command"`
	URL          string          `json:"url"`
	ExtraInfoURL string          `json:"extra_info_url"`
	Type         script.Type     `json:"type"`
	Error        *string         `json:"error"`
	UsingSDK     bool            `json:"using_sdk"`
	Settings     json.RawMessage `json:"settings"`
}

type triggeredJob struct {
	LatestRun        *run    `json:"latest_run"`
	HistoryURL       string  `json:"history_url"`
	SchedulerLogsURL *string `json:"scheduler_logs_url"`
}

type continuousJob struct {
	Status         string `json:"status"`
	DetailedStatus string `json:"detailed_status"`
	LogURL         string `json:"log_url"`
}

type run struct {
	hookRun
	ErrorURL *string `json:"error_url"`
}

// hookRun is a run without the member that is always null.
type hookRun struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	Status    string `json:"status"`
	StartTime string `json:"start_time"`
	EndTime   string `json:"end_time"`
	Duration  string `json:"duration"`
	OutputURL string `json:"output_url"`
	URL       string `json:"url"`
	JobName   string `json:"job_name"`
	Trigger   string `json:"trigger"`
}

func jobURL(base string, ref script.Ref) string {
	return fmt.Sprintf("%s/api/%swebjobs/%s", base, ref.Type, url.PathEscape(ref.Name))
}

func runURL(base string, ref script.Ref, id string) string {
	return jobURL(base, ref) + "/history/" + id
}

func dataURL(base string, ref script.Ref, file string) string {
	return fmt.Sprintf("%s/vfs/data/jobs/%s/%s/%s", base, ref.Type, url.PathEscape(ref.Name), file)
}

func settingsOf(info *script.Info) json.RawMessage {
	if info.Current == nil {
		return json.RawMessage("{}")
	}
	return info.Current.Settings.JSON
}

func newJob(base string, info *script.Info) job {
	j := job{
		Name: info.Name, URL: jobURL(base, info.Ref), Type: info.Type, Settings: settingsOf(info),
		ExtraInfoURL: fmt.Sprintf("%s/azurejobs/#/jobs/%s/%s", base, info.Type, url.PathEscape(info.Name)),
	}
	if info.Current != nil {
		j.RunCommand = info.Current.Entry
	}
	if info.Status == script.Unable {
		j.Error = new(strings.Join(info.Problems, "; "))
	}
	if info.Type == script.Continuous {
		j.continuousJob = &continuousJob{Status: continuousStatus(info.Status, info.Stopped), LogURL: dataURL(base, info.Ref, "job_log.txt")}
		for _, s := range info.Servers {
			if s.Status != script.Unable {
				j.DetailedStatus += instance(s.Server) + " - " + continuousStatus(s.Status, info.Stopped) + "\r\n"
			}
		}
		return j
	}
	j.triggeredJob = &triggeredJob{HistoryURL: j.URL + "/history"}
	if info.LastRun != nil {
		j.LatestRun = new(newRun(base, info.Ref, info.LastRun))
	}
	if info.Schedule != nil {
		j.SchedulerLogsURL = new(dataURL(base, info.Ref, "job_scheduler.log"))
	}
	return j
}

func continuousStatus(status script.Status, stopped bool) string {
	switch {
	case status == script.Unable && stopped:
		return string(script.Stopped)
	case status == script.Unable:
		return string(script.Initializing)
	case stopped && status != script.Stopping && status != script.Stopped:
		return "Disabling"
	}
	return string(status)
}

// instance names a server as Kudu does, in six characters.
func instance(server string) string { return fmt.Sprintf("%.6s", cmp.Or(server, "errand")) }

func newRun(base string, ref script.Ref, r *script.Run) run {
	start := cmp.Or(r.Start, r.Created)
	return run{hookRun: hookRun{
		ID: r.WebJobsID, Name: r.WebJobsID, Status: runStatus(r), JobName: ref.Name, Trigger: triggerOf(r),
		StartTime: dateTime(start), EndTime: dateTime(r.End), Duration: timeSpan(cmp.Or(r.End, time.Now()).Sub(start)),
		URL: runURL(base, ref, r.WebJobsID), OutputURL: dataURL(base, ref, r.WebJobsID+"/output_log.txt"),
	}}
}

func runStatus(r *script.Run) string {
	switch {
	case r.Aborted:
		return "Aborted"
	case r.State == errand.Succeeded:
		return "Success"
	case r.State == errand.Failed:
		return "Failed"
	case r.Start.IsZero():
		return "Initializing"
	}
	return "Running" // A run that waits for a retry also counts as running.
}

func triggerOf(r *script.Run) string {
	if schedule, ok := strings.CutPrefix(r.Trigger, webjobs.ScheduleTrigger); ok {
		return webjobs.ScheduleTrigger + normalSchedule(schedule)
	}
	if strings.HasPrefix(r.Trigger, externalTrigger) {
		return r.Trigger
	}
	return externalTrigger + cmp.Or(r.Trigger, "errand")
}
