package web

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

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
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(readTimeout)) // a wrapped writer may not have deadlines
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
