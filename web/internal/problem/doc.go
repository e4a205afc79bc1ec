// Package problem turns errors into HTTP problem documents, for the pages and the JSON API.
// No text of a store's driver reaches a caller, since it may name the database's host and user.
package problem
