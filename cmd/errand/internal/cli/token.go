package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/errand/errand/internal/front/bearer"
)

// tokens say who may enter. They are no settings, so that none lands in a config file.
type tokens struct {
	admin, viewer string
	file          string // where the admin token is kept, unless the environment has it
}

func loadTokens(path string) (t tokens, err error) {
	t.admin, t.viewer = strings.TrimSpace(os.Getenv("ERRAND_TOKEN")), strings.TrimSpace(os.Getenv("ERRAND_VIEWER_TOKEN"))
	if t.admin != "" {
		return t, nil
	}
	if t.file, err = filepath.Abs(path); err != nil {
		return t, err
	}
	if t.admin, err = makeToken(path); errors.Is(err, fs.ErrExist) {
		t.admin, err = readToken(path)
	}
	if err != nil {
		return t, fmt.Errorf("the admin token: %w\nSet ERRAND_TOKEN, or token-file to another path", err)
	}
	return t, nil
}

// warnIfShort is for tokens that a person chose. A guessed admin token can run code.
func (t tokens) warnIfShort(logger *slog.Logger) {
	const shortest = 20
	for _, token := range []struct{ name, text string }{{"admin", t.admin}, {"viewer", t.viewer}} {
		if token.text != "" && len(token.text) < shortest {
			logger.Warn(fmt.Sprintf("the %s token has under %d characters and may be guessed; make one with: openssl rand -hex 16", token.name, shortest))
		}
	}
}

func makeToken(path string) (string, error) {
	file, err := createPrivate(path)
	if err != nil {
		return "", err
	}
	token := rand.Text()
	_, err = fmt.Fprintln(file, token)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(path))
	}
	return token, nil
}

func readToken(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, 4096))
	token := strings.TrimSpace(string(text))
	switch {
	case err != nil:
		return "", err
	case token == "":
		return "", fmt.Errorf("%s is empty; delete it to get a new token", path)
	}
	return token, checkPrivate(file)
}

// require lets through the requests that bear either token.
func (t tokens) require(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if given := bearer.Of(r); bearer.Matches(given, t.admin) || bearer.Matches(given, t.viewer) {
			next.ServeHTTP(w, r)
			return
		}
		bearer.Challenge(w)
		http.Error(w, "send a valid token as Authorization: Bearer", http.StatusUnauthorized)
	})
}
