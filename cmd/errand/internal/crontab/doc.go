// Package crontab reads a Unix crontab, and writes the config file under which
// errand serve does the same. It runs nothing and opens no store. A line that cannot keep
// its meaning is left out with a reason, and is never guessed at.
package crontab
