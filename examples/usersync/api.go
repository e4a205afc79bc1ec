package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/host"
)

const (
	maxPages    = 10_000
	maxPageSize = 32 << 20
)

type api struct {
	first   *url.URL
	timeout time.Duration
}

// users reads every page. An entry that is not a usable user is logged and left
// out, so that it does not hold back the others.
func (a api) users(ctx context.Context) ([]user, error) {
	var users []user
	seen := map[string]bool{}
	for page := a.first; page != nil; {
		if seen[page.String()] || len(seen) == maxPages {
			return nil, fmt.Errorf("the pages do not end: page %d is %s", len(seen)+1, page.Redacted())
		}
		seen[page.String()] = true

		entries, next, err := a.readPage(ctx, page)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", page.Redacted(), err)
		}
		for i, entry := range entries {
			u, err := parseUser(entry)
			if err != nil {
				host.Logger(ctx).Warn("entry skipped", "page", len(seen), "entry", i+1, "error", err)
				continue
			}
			users = append(users, u)
		}
		page = next
	}
	return users, nil
}

func (a api) readPage(ctx context.Context, page *url.URL) (entries []json.RawMessage, next *url.URL, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, a.timeout, fmt.Errorf("no complete answer in %v", a.timeout))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, page.String(), nil)
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set("Accept", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, nil, fmt.Errorf("status %d", response.StatusCode)
	}

	err = json.NewDecoder(http.MaxBytesReader(nil, response.Body, maxPageSize)).Decode(&entries)
	if _, wrongType := errors.AsType[*json.UnmarshalTypeError](err); wrongType || err == nil && entries == nil {
		return nil, nil, errors.New("the answer is not a JSON array")
	} else if err != nil {
		return nil, nil, fmt.Errorf("bad JSON: %w", err)
	}
	next, err = nextPage(response)
	return entries, next, err
}

var (
	linkPattern = regexp.MustCompile(`<([^>]*)>((?:"[^"]*"|[^",])*)`)
	relPattern  = regexp.MustCompile(`;\s*rel\s*=\s*(?:"([^"]*)"|([^\s;]+))`)
)

// nextPage returns the target of the Link header's rel="next", or nil.
func nextPage(response *http.Response) (*url.URL, error) {
	here := response.Request.URL
	for _, link := range linkPattern.FindAllStringSubmatch(strings.Join(response.Header.Values("Link"), ","), -1) {
		rel := relPattern.FindStringSubmatch(strings.ToLower(link[2]))
		if rel == nil || !slices.Contains(strings.Fields(rel[1]+rel[2]), "next") {
			continue
		}
		next, err := here.Parse(link[1])
		if err != nil {
			return nil, fmt.Errorf("bad link to the next page: %w", err)
		}
		if !strings.EqualFold(next.Host, here.Host) {
			return nil, fmt.Errorf("the next page is on another server, %s", next.Host)
		}
		// A server behind a TLS proxy writes http:// in its links.
		next.Scheme, next.User = here.Scheme, here.User
		return next, nil
	}
	return nil, nil
}
