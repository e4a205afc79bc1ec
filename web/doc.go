// Package web is errand's dashboard and JSON API, as one [http.Handler].
//
//	dashboard, err := web.New(client, web.Config{Token: token, Prefix: "/errand"})
//	mux.Handle("/errand/", dashboard)
//
// Every link, redirect and cookie is relative to the page, so a reverse proxy
// may show the handler under any path. The pages load nothing from elsewhere.
//
// This package owns who may enter, and the pages. Every route is private unless it is
// added to the open ones. Pages only read the store: their buttons call the JSON API.
package web
