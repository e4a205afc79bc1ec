// Package storetest holds the suite that every store passes.
//
// It covers the contract of package store, apart from what needs a particular
// back end or a stopwatch: In, hints between processes, damaged data, lost
// replies and costs. Each store tests those itself.
//
// It uses a store only through the contract, and compares it with a model that shares
// no code with any store.
package storetest
