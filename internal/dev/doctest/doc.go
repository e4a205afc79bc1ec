// Package doctest checks README.md and docs/*.md: that every Go block compiles,
// and that every relative link and anchor leads somewhere. It runs no block.
//
// A block that begins with a package clause stands alone. Any other may be
// statements, declarations or one composite literal, and takes the imports and
// names that it does not declare from testdata/names.go.
package doctest
