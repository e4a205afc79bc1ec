// Package codec encodes what the engine stores: as JSON, or as tagged binary fields
// where a value changes with every job and JSON would cost more than the store.
//
// It touches no store. In both forms, a field that only a later version knows must
// survive a rewrite, since old and new servers share a store during a deploy.
package codec
