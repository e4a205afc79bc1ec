// Package exit turns a command's error into a message and an exit code. Users' scripts
// depend on the codes, so they never change. A message never shows a URL's password.
package exit
