// Package timezone knows the names that Windows has for time zones.
// It is only a table: it loads no zone, and gives the same answer on every system.
package timezone
