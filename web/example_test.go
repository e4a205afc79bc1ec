package web_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/store/memstore"
	"github.com/errand/errand/web"
)

func ExampleNew() {
	client := errand.NewClient(memstore.New())
	if err := errand.Define[string]("greet").Publish(context.Background(), client); err != nil {
		log.Fatal(err)
	}

	token := rand.Text()
	dashboard, err := web.New(client, web.Config{Token: token, Prefix: "/errand"})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/errand/", dashboard) // a browser signs in at "/errand" + web.SignInPath(token)

	for _, bearer := range []string{"wrong", token} {
		request := httptest.NewRequest(http.MethodPost, "/errand/api/v1/jobs", strings.NewReader(`{"kind": "greet", "args": "Ada"}`))
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Authorization", "Bearer "+bearer)
		response := httptest.NewRecorder()
		mux.ServeHTTP(response, request)
		fmt.Println(response.Code)
	}
	// Output:
	// 401
	// 201
}

// Authorize lets in the users that the program has signed in itself.
func ExampleConfig_authorize() {
	type userKey struct{}
	roles := map[string]web.Role{"ada": web.Admin, "alan": web.Viewer}

	dashboard, err := web.New(errand.NewClient(memstore.New()), web.Config{
		Authorize: func(r *http.Request) (string, web.Role) {
			user, _ := r.Context().Value(userKey{}).(string)
			return user, roles[user]
		},
		Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		log.Fatal(err)
	}

	for _, user := range []string{"ada", "alan", "guest"} {
		ctx := context.WithValue(context.Background(), userKey{}, user)
		response := httptest.NewRecorder()
		dashboard.ServeHTTP(response, httptest.NewRequestWithContext(ctx, http.MethodPost, "/api/v1/queues/default/pause", nil))
		fmt.Println(user, response.Code)
	}
	// Output:
	// ada 204
	// alan 403
	// guest 401
}
