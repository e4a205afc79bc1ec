// Package jsonview is the JSON of jobs, schedules, queues, servers and scripts, for
// the API and the command line alike. Secrets are masked. The doc and enum tags go
// into the OpenAPI document.
// It only converts values, and reads no store. Users' programs depend on its field names.
package jsonview
