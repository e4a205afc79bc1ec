// Package machine tells whether another process is known to have ended.
// It only asks the operating system. In doubt, it answers that the process lives.
package machine
