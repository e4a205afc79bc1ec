// Package process runs a program in a group of its own, and passes its output on in
// lines. It knows nothing of scripts or stores. No process of a group outlives the
// call that started it, even if errand is killed.
package process
