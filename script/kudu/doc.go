// Package kudu serves the REST API of Azure WebJobs on top of package script, so
// that what deploys, triggers and watches WebJobs works unchanged.
//
//	api, err := kudu.New(client, kudu.Config{Token: token, Next: dashboard})
//	kudu.HandleHooks(client, server)
//
// The package owns one record, the list of web hooks, and touches scripts only
// through [script.Client]. No route does anything for a request without the token.
package kudu
