package web

import "net/http"

func (h *Handler) refuse(w http.ResponseWriter, _ *http.Request, status int, why string) {
	http.Error(w, why, status)
}
