package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"strings"

	"github.com/errand/errand"
)

// An operator uses a store through one of errand's interfaces. The numbers that
// it returns count what it was given, or what it changed.
type operator interface {
	name() string
	enqueue() errand.ID
	show(id errand.ID)
	firstPage(state errand.State)
	list(state errand.State, text string) int
	queues() int
	schedules() int
	act(a action, tag string) int
}

type action string

const (
	cancelJobs  action = "cancel"
	requeueJobs action = "requeue"
	deleteJobs  action = "delete"
)

func (e *errandLibrary) operators() []operator {
	if e.interfaces == nil {
		e.interfaces = []operator{goOperator{e.t, e.client}, apiOperator{e.t, e.dashboard()}}
		if e.t.store != inMemory {
			e.interfaces = append(e.interfaces, commandOperator{e, e.t.errandBinary()})
		}
	}
	return e.interfaces
}

// eachInterface makes a step of work for each interface.
func (e *errandLibrary) eachInterface(name string, work func(operator)) {
	for _, o := range e.operators() {
		e.t.step(name+", "+o.name(), func() { work(o) })
	}
}

type goOperator struct {
	t      *trial
	client *errand.Client
}

func (goOperator) name() string { return "Go" }

func (o goOperator) enqueue() errand.ID {
	id, err := o.client.Enqueue(o.t.ctx, welcome.With(argsFor(0)))
	o.t.must(err)
	return id
}

func (o goOperator) show(id errand.ID) {
	_, err := o.client.Job(o.t.ctx, id)
	o.t.must(err)
}

func (o goOperator) firstPage(state errand.State) {
	_, err := o.client.Find(o.t.ctx, errand.Filter{States: []errand.State{state}})
	o.t.must(err)
}

func (o goOperator) list(state errand.State, text string) (n int) {
	for f := (errand.Filter{States: []errand.State{state}, Text: text, Limit: 1000}); ; {
		page, err := o.client.Find(o.t.ctx, f)
		o.t.must(err)
		n, f.Cursor = n+len(page.Jobs), page.Cursor
		if f.Cursor == "" {
			return n
		}
	}
}

func (o goOperator) queues() int {
	queues, err := o.client.Queues(o.t.ctx)
	o.t.must(err)
	return len(queues)
}

func (o goOperator) schedules() int {
	schedules, err := o.client.Schedules(o.t.ctx)
	o.t.must(err)
	return len(schedules)
}

func (o goOperator) act(a action, tag string) int {
	n, err := map[action]func(context.Context, errand.Filter) (int, error){
		cancelJobs: o.client.CancelWhere, requeueJobs: o.client.RequeueWhere, deleteJobs: o.client.DeleteWhere,
	}[a](o.t.ctx, errand.Filter{Tag: tag})
	o.t.must(err)
	return n
}

type apiOperator struct {
	t    *trial
	site *httptest.Server
}

// answer has what is counted of any of the API's answers.
type answer struct {
	ID                      errand.ID
	Jobs, Queues, Schedules []struct{}
	Done                    int
	Cursor                  string
}

func (apiOperator) name() string { return "JSON" }

func (o apiOperator) call(method, path, body string) (a answer) {
	request, err := http.NewRequestWithContext(o.t.ctx, method, o.site.URL+"/api/v1"+path, strings.NewReader(body))
	o.t.must(err)
	request.Header.Set("Authorization", "Bearer "+webToken)
	request.Header.Set("Content-Type", "application/json")
	response, err := o.site.Client().Do(request)
	o.t.must(err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	o.t.must(err)
	if response.StatusCode >= http.StatusMultipleChoices {
		o.t.Fatalf("%s answered %s: %.300s", path, response.Status, data)
	}
	o.t.must(json.Unmarshal(data, &a))
	return a
}

// follow repeats a request until it gives no cursor, and counts the jobs.
func (o apiOperator) follow(method, path string) (n int) {
	for cursor := ""; ; {
		a := o.call(method, path+cursor, "")
		n, cursor = n+len(a.Jobs)+a.Done, "&cursor="+url.QueryEscape(a.Cursor)
		if a.Cursor == "" {
			return n
		}
	}
}

func (o apiOperator) enqueue() errand.ID {
	return o.call(http.MethodPost, "/jobs", `{"kind": "`+kindName+`", "args": {}}`).ID
}

func (o apiOperator) show(id errand.ID) { o.call(http.MethodGet, "/jobs/"+id.String(), "") }

func (o apiOperator) firstPage(state errand.State) {
	o.call(http.MethodGet, "/jobs?state="+string(state), "")
}

func (o apiOperator) list(state errand.State, text string) int {
	if text != "" {
		text = "&q=" + text
	}
	return o.follow(http.MethodGet, "/jobs?limit=1000&state="+string(state)+text)
}

func (o apiOperator) queues() int { return len(o.call(http.MethodGet, "/queues", "").Queues) }

func (o apiOperator) schedules() int { return len(o.call(http.MethodGet, "/schedules", "").Schedules) }

func (o apiOperator) act(a action, tag string) int {
	return o.follow(http.MethodPost, "/bulk/"+string(a)+"?tag="+tag)
}

// commandOperator's times include the start of a process and its connection.
type commandOperator struct {
	*errandLibrary
	binary string
}

func (commandOperator) name() string { return "CLI" }

func (o commandOperator) run(arguments ...string) []byte {
	command := exec.CommandContext(o.t.ctx, o.binary, arguments...)
	var notes strings.Builder
	command.Env, command.Stderr = append(os.Environ(), "ERRAND_STORE="+o.url), &notes
	out, err := command.Output()
	if err != nil {
		o.t.Fatalf("errand %s: %v: %s", arguments, err, &notes)
	}
	return out
}

// items counts those of a listing, which has one on each line.
func (o commandOperator) items(arguments ...string) int {
	return bytes.Count(o.run(append(arguments, "--json")...), []byte("\n{"))
}

func (o commandOperator) enqueue() errand.ID {
	id, err := errand.ParseID(strings.TrimSpace(string(o.run("enqueue", kindName, "{}"))))
	o.t.must(err)
	return id
}

func (o commandOperator) show(id errand.ID) { o.run("jobs", "show", id.String()) }

func (o commandOperator) firstPage(state errand.State) {
	o.run("jobs", "list", "--state", string(state))
}

func (o commandOperator) list(state errand.State, text string) int {
	arguments := []string{"jobs", "list", "--limit", "0", "--state", string(state)}
	if text != "" {
		arguments = append(arguments, "--search", text)
	}
	return o.items(arguments...)
}

func (o commandOperator) queues() int { return o.items("queues", "list") }

func (o commandOperator) schedules() int { return o.items("schedules", "list") }

func (o commandOperator) act(a action, tag string) (n int) {
	out := strings.ReplaceAll(string(o.run("jobs", string(a), "--tag", tag, "--yes")), ",", "")
	var verb string
	_, err := fmt.Sscan(out, &verb, &n)
	o.t.must(err)
	return n
}
