// Package bearer checks the tokens of HTTP requests.
// It stores no token, and compares them in constant time.
package bearer
