package kudu

import (
	"errors"
	"io"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/script"
	"github.com/errand/errand/script/internal/webjobs"
)

// maxBody bounds every body but an upload's.
const maxBody = 256 << 10

func (c *call) body() ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(c.ResponseWriter, c.request.Body, maxBody))
	if err != nil {
		return nil, requestError("Reading the body, which may have 256 KiB: " + err.Error())
	}
	return body, nil
}

func (c *call) dashboard() error {
	http.Redirect(c, c.request, c.base+"/", http.StatusFound)
	return nil
}

func (c *call) list() error {
	infos, err := c.scripts.List(c.request.Context())
	if err != nil {
		return err
	}
	jobs := []job{}
	for _, t := range []script.Type{script.Triggered, script.Continuous} {
		for _, info := range infos {
			if info.Type == t && (c.ref.Type == "" || c.ref.Type == t) {
				jobs = append(jobs, newJob(c.base, &info))
			}
		}
	}
	return reply(c, http.StatusOK, jobs)
}

func (c *call) info() (script.Info, error) { return c.scripts.Get(c.request.Context(), c.ref) }

func (c *call) get() error {
	info, err := c.info()
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, newJob(c.base, &info))
}

// fileName is laxer than package mime, as Kudu is about quotes and folders.
var fileName = regexp.MustCompile(`(?i)\bfilename\s*=\s*(?:"([^"]+)"|([^";]+))`)

func (c *call) upload() error {
	r := c.request
	m := fileName.FindStringSubmatch(r.Header.Get("Content-Disposition"))
	if m == nil {
		return requestError("Missing Content-Disposition header.")
	}
	source := script.FromReader(strings.Trim(m[1]+m[2], "' "), r.Body)
	if media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); media == "application/zip" {
		source = script.FromZip(r.Body)
	}
	if _, err := c.scripts.Deploy(r.Context(), c.ref, source); err != nil {
		return err
	}
	return c.get()
}

func (c *call) overlay() error {
	info, err := c.info()
	if err != nil && !errors.Is(err, errand.ErrNotFound) {
		return err
	}
	deploy := c.scripts.Overlay
	if info.Current == nil {
		deploy = c.scripts.Deploy
	}
	_, err = deploy(c.request.Context(), c.ref, script.FromZip(c.request.Body))
	return err
}

func (c *call) delete() error {
	if err := c.deleteFolder(); !errors.Is(err, errand.ErrNotFound) {
		return err
	}
	return nil
}

func (c *call) deleteFolder() error { return c.scripts.Delete(c.request.Context(), c.ref) }
func (c *call) start() error        { return c.scripts.Start(c.request.Context(), c.ref) }
func (c *call) stop() error         { return c.scripts.Stop(c.request.Context(), c.ref) }

func (c *call) getSettings() error {
	info, err := c.info()
	if err != nil && !errors.Is(err, errand.ErrNotFound) {
		return err
	}
	return reply(c, http.StatusOK, settingsOf(&info))
}

func (c *call) putSettings() error {
	body, err := c.body()
	if err != nil {
		return err
	}
	if len(body) == 0 {
		return requestError("The body must be the new settings, or {} for none.")
	}
	_, err = c.scripts.SetSettings(c.request.Context(), c.ref, body)
	return err
}

func (c *call) run() error {
	const maxAgent = 500
	r := c.request
	arguments, err := queryValue(r.URL.RawQuery, "arguments")
	if err != nil {
		return err
	}
	agent := strings.ToValidUTF8(r.UserAgent()[:min(len(r.UserAgent()), maxAgent)], "")
	id, err := c.scripts.Run(r.Context(), c.ref, script.RunOptions{Arguments: arguments, Trigger: externalTrigger + agent, RefuseIfBusy: true})
	if err != nil {
		return err
	}
	c.Header().Set("Location", runURL(c.base, c.ref, webjobs.RunID(id)))
	c.WriteHeader(http.StatusAccepted)
	return nil
}

// queryValue ignores the key's case and takes a semicolon as text, where
// url.Values would drop the pair and let a job run without its arguments.
func queryValue(query, key string) (string, error) {
	for pair := range strings.SplitSeq(query, "&") {
		if name, value, _ := strings.Cut(pair, "="); strings.EqualFold(name, key) {
			value, err := url.QueryUnescape(value)
			if err != nil {
				return "", requestError("The query's " + key + ": " + err.Error())
			}
			return value, nil
		}
	}
	return "", nil
}

func (c *call) runs() (script.Info, []script.Run, error) {
	info, err := c.info()
	if err != nil {
		return info, nil, err
	}
	runs, err := c.scripts.History(c.request.Context(), c.ref, 0)
	return info, runs, err
}

func (c *call) history() error {
	info, runs, err := c.runs()
	if err != nil {
		return err
	}
	if len(runs) == 0 && info.Schedule == nil {
		return errand.ErrNotFound
	}
	all := make([]run, len(runs))
	for i := range runs {
		all[i] = newRun(c.base, info.Ref, &runs[i])
	}
	return reply(c, http.StatusOK, map[string][]run{"runs": all})
}

func (c *call) findRun() (script.Ref, *script.Run, error) {
	info, runs, err := c.runs()
	if err != nil {
		return info.Ref, nil, err
	}
	i := slices.IndexFunc(runs, func(r script.Run) bool { return r.WebJobsID == c.item })
	if i < 0 {
		return info.Ref, nil, errand.ErrNotFound
	}
	return info.Ref, &runs[i], nil
}

func (c *call) getRun() error {
	ref, found, err := c.findRun()
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, newRun(c.base, ref, found))
}
