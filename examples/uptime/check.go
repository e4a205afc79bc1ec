package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/errand/errand/host"
)

type check struct {
	url     *url.URL
	timeout time.Duration
}

func newCheck(address string, timeout time.Duration) (check, error) {
	u, err := url.Parse(address)
	switch {
	case err != nil:
		return check{}, fmt.Errorf("bad url: %w", errors.Unwrap(err)) // without the URL, which may hold a password
	case u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
		return check{}, fmt.Errorf("url %q must begin with http:// or https://", u.Redacted())
	case timeout <= 0:
		return check{}, errors.New("timeout must be positive")
	}
	return check{u, timeout}, nil
}

// run logs the URL as up if it answers in time, after any redirects, with a
// status below 400.
func (c check) run(ctx context.Context) error {
	began := time.Now()
	status, err := c.get(ctx)
	latency := time.Since(began).Round(100 * time.Microsecond).String()

	log := host.Logger(ctx).With("url", c.url.Redacted())
	switch {
	case err != nil && ctx.Err() != nil: // our own shutdown says nothing about the site
	case err != nil:
		log.Warn("down", "latency", latency, "error", err)
	case status >= http.StatusBadRequest:
		log.Warn("down", "status", status, "latency", latency)
	default:
		log.Info("up", "status", status, "latency", latency)
	}
	return nil
}

func (c check) get(ctx context.Context) (status int, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout, fmt.Errorf("no answer in %v", c.timeout))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url.String(), nil)
	if err != nil {
		return 0, err
	}
	request.Close = true // a kept connection would hide a server that accepts no new ones
	response, err := http.DefaultClient.Do(request)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return 0, urlErr.Err
	} else if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	return response.StatusCode, nil
}
