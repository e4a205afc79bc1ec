package web

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/errand/errand"
	"github.com/errand/errand/host/stall"
	"github.com/errand/errand/internal/front/bearer"
)

// Role is what someone may do.
type Role uint8

// The roles.
const (
	Nobody Role = iota // may not enter
	Viewer             // sees everything and changes nothing
	Admin
)

func (r Role) String() string {
	switch r {
	case Viewer:
		return "viewer"
	case Admin:
		return "admin"
	}
	return "nobody"
}

type user struct {
	Name       string
	Role       Role
	HasSession bool
}

func (u user) IsAdmin() bool { return u.Role == Admin }

// A caller is a user and what they asked for.
type caller struct {
	user
	url *url.URL
}

type callerKey struct{}

func callerOf(ctx context.Context) caller {
	c, _ := ctx.Value(callerKey{}).(caller)
	return c
}

// ifVersion is the parameter of a change to one job, queue or schedule. acting reads it.
type ifVersion struct {
	Version string `query:"if_version" doc:"Answer 409, with what happened, if the target no longer has this version."`
}

// acting returns the client that records the request's user with its changes, and
// makes none to what has changed since the user saw it.
func (h *Handler) acting(ctx context.Context) *errand.Client {
	c := callerOf(ctx)
	client := h.client.ActingAs(c.Name)
	if query := c.url.Query(); query.Has("if_version") {
		return client.IfUnchanged(query.Get("if_version"))
	}
	return client
}

// guard is the one way to every route, so that a new one is private by default.
func (h *Handler) guard(w http.ResponseWriter, r *http.Request) {
	if err := h.origins.Check(r); err != nil {
		h.refuse(w, r, http.StatusForbidden, fmt.Sprintf("a page of another origin may not make changes. If %.100s is this dashboard's address "+
			"behind a proxy, add it to origins in the server's settings (Origins in web.Config)", cmp.Or(r.Header.Get("Origin"), "that")))
		return
	}
	// A part of a filter that was dropped in silence would widen a bulk action.
	if _, err := url.ParseQuery(r.URL.RawQuery); err != nil {
		h.refuse(w, r, http.StatusBadRequest, "the query string is malformed: "+err.Error())
		return
	}
	if _, pattern := h.open.Handler(r); pattern != "" {
		h.open.ServeHTTP(w, r)
		return
	}
	u := h.identify(r)
	r = r.WithContext(context.WithValue(r.Context(), callerKey{}, caller{u, r.URL}))
	switch reads := r.Method == http.MethodGet || r.Method == http.MethodHead; {
	case u.Role == Admin, u.Role == Viewer && reads:
		stall.Limit(h.private, userPause, userPause).ServeHTTP(w, r)
	case u.Role == Viewer:
		h.refuse(w, r, http.StatusForbidden, "a viewer may not make changes")
	default:
		bearer.Challenge(w)
		h.refuse(w, r, http.StatusUnauthorized, "sign in, or send a valid token as Authorization: Bearer")
	}
}

func (h *Handler) identify(r *http.Request) user {
	if t, ok := h.tokenOf(bearer.Of(r)); ok {
		return t.user("")
	}
	for _, t := range h.tokens {
		for _, cookie := range r.CookiesNamed(t.cookie) {
			if u, ok := t.readSession(cookie.Value); ok {
				return u
			}
		}
	}
	if h.authorize == nil {
		return user{}
	}
	name, role := h.authorize(r)
	return user{Name: cmp.Or(name, role.String()), Role: role}
}

// A token signs sessions, so no cookie holds it, and handlers that share it share them.
type token struct {
	text string
	role Role
	// cookie differs by token, since browsers share cookies between ports.
	cookie string
}

func (h *Handler) addToken(text string, role Role) error {
	if text == "" {
		return nil
	}
	if text != strings.TrimSpace(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return fmt.Errorf("web: the %s token has a control character, or a space at one end", role)
	}
	t := token{text: text, role: role}
	t.cookie = "errand-" + t.sign("cookie")[:8]
	h.tokens = append(h.tokens, t)
	return nil
}

func (h *Handler) tokenOf(given string) (token, bool) {
	for _, t := range h.tokens {
		if bearer.Matches(given, t.text) {
			return t, true
		}
	}
	return token{}, false
}

// user names the token too, since anyone who holds it may claim any name.
func (t token) user(claimed string) user {
	name := t.role.String() + " token"
	if claimed != "" {
		name = claimed + " (" + name + ")"
	}
	return user{Name: name, Role: t.role}
}

func (t token) sign(text string) string {
	mac := hmac.New(sha256.New, []byte(t.text))
	mac.Write([]byte(text))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

const sessionLife = 7 * 24 * time.Hour

func (t token) newSession(name string) string {
	claims := fmt.Sprintf("%d.%s", time.Now().Add(sessionLife).Unix(), base64.RawURLEncoding.EncodeToString([]byte(name)))
	return t.sign("session "+claims) + "." + claims
}

func (t token) readSession(session string) (user, bool) {
	signature, claims, _ := strings.Cut(session, ".")
	if !hmac.Equal([]byte(signature), []byte(t.sign("session "+claims))) {
		return user{}, false
	}
	end, encoded, _ := strings.Cut(claims, ".")
	unix, _ := strconv.ParseInt(end, 10, 64) // both were written by newSession
	name, _ := base64.RawURLEncoding.DecodeString(encoded)
	u := t.user(string(name))
	u.HasSession = true
	return u, time.Now().Unix() < unix
}
