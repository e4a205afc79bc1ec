// Package store is the contract between errand and the back ends that keep its data.
// A store keeps jobs and records atomically, and knows no rule about either. This
// package imports nothing of errand's, and every store passes package storetest.
//
// Programs may rely on [Store] as a value to pass to errand.NewClient, on its Check
// and Close methods, on the Name of its Traits, on [CallerTx] as a value to pass to
// Client.In, and on [ErrFull], [ErrUnknown] and [ErrConflict]. The rest is for errand's
// own stores and may change in any release, so programs should not call or implement it.
package store
