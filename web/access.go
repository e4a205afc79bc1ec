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
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/errand/errand/host/stall"
	"github.com/errand/errand/internal/front/bearer"
	"github.com/errand/errand/web/internal/api"
	"github.com/errand/errand/web/internal/lookup"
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

type userKey struct{}

// admit is the one way to every route, so that a new one is private by default.
func (h *Handler) admit(w http.ResponseWriter, r *http.Request) {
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
	r = r.WithContext(api.WithCaller(context.WithValue(r.Context(), userKey{}, u), u.Name, r.URL))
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

// A token signs sessions, so no cookie holds the token itself. Handlers with the same token accept the same sessions.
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

// user returns a user whose name includes the token's role, since anyone who holds it may give any name.
func (t token) user(given string) user {
	name := t.role.String() + " token"
	if given != "" {
		name = given + " (" + name + ")"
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
	content := fmt.Sprintf("%d.%s", time.Now().Add(sessionLife).Unix(), base64.RawURLEncoding.EncodeToString([]byte(name)))
	return t.sign("session "+content) + "." + content
}

func (t token) readSession(session string) (user, bool) {
	signature, content, _ := strings.Cut(session, ".")
	if !hmac.Equal([]byte(signature), []byte(t.sign("session "+content))) {
		return user{}, false
	}
	end, encoded, _ := strings.Cut(content, ".")
	unix, _ := strconv.ParseInt(end, 10, 64) // The signature shows that newSession wrote both.
	name, _ := base64.RawURLEncoding.DecodeString(encoded)
	u := t.user(string(name))
	u.HasSession = true
	return u, time.Now().Unix() < unix
}

type signInForm struct {
	Next, Name        string
	HasToken, Refused bool
}

func (h *Handler) addSignIn() {
	h.open.HandleFunc("GET /signin", h.signIn)
	h.open.HandleFunc("POST /signin", h.signIn)
	h.open.HandleFunc("POST /signout", func(w http.ResponseWriter, r *http.Request) {
		h.endSessions(w, r)
		redirect(w, "./signin")
	})
}

func (h *Handler) showSignIn(w http.ResponseWriter, r *http.Request, status int, form signInForm) {
	form.HasToken = len(h.tokens) > 0
	render(w, status, "signin", view[signInForm]{h.frameOf(r, "Sign in"), form})
}

func (h *Handler) signIn(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(lookup.ReadTimeout)) // A wrapped writer may not have deadlines.
	r.Body = http.MaxBytesReader(w, r.Body, 64<<10)
	if err := r.ParseForm(); err != nil {
		h.refuse(w, r, http.StatusBadRequest, "the form cannot be read: "+err.Error())
		return
	}
	form := signInForm{Next: r.Form.Get("next"), Name: brief(60, r.Form.Get("name")), Refused: r.Form.Has("token")}
	t, ok := h.tokenOf(strings.TrimSpace(r.Form.Get("token")))
	switch {
	case ok:
		h.endSessions(w, r)
		http.SetCookie(w, sessionCookie(r, t.cookie, t.newSession(form.Name), int(sessionLife.Seconds())))
		redirect(w, "./"+localPage(form.Next))
	case form.Refused:
		h.showSignIn(w, r, http.StatusUnauthorized, form)
	default:
		h.showSignIn(w, r, http.StatusOK, form)
	}
}

// localPage returns next if it stays below the root, and otherwise nothing.
func localPage(next string) string {
	u, err := url.Parse("./" + next)
	if err != nil || slices.Contains(strings.Split(strings.TrimSpace(u.Path), "/"), "..") || strings.Contains(u.Path, `\`) || strings.HasPrefix(next, "/") {
		return ""
	}
	return next
}

func (h *Handler) endSessions(w http.ResponseWriter, r *http.Request) {
	for _, t := range h.tokens {
		if len(r.CookiesNamed(t.cookie)) > 0 {
			http.SetCookie(w, sessionCookie(r, t.cookie, "", -1))
		}
	}
}

// sessionCookie has no Path. The browser then takes the folder of the sign-in
// page, which is the handler's root as the browser sees it, whatever a proxy did.
func sessionCookie(r *http.Request, name, value string, seconds int) *http.Cookie {
	return &http.Cookie{
		Name: name, Value: value, MaxAge: seconds, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
	}
}
