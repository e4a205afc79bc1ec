// Package bundle reads a script's files from a folder or a zip, checks them, and
// carries them between machines as one stream. It touches no store. No name or link
// in a bundle leads outside it, except a virtual environment's link to its Python.
package bundle
