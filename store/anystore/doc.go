// Package anystore opens the store that a URL names, for programs that leave
// the choice to their settings. It links every store's driver.
//
// It owns only the choice of a store. Its errors quote no part of a URL but the scheme.
package anystore
