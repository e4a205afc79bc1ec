// Package entry chooses the file of a bundle that is run, and builds its command line.
// It reads bundles and looks for interpreters, but starts nothing. The choice depends
// on the bundle alone, since it is stored and holds for every server.
package entry
