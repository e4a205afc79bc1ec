// Package api owns the routes under /api/v1 and their OpenAPI document. It trusts package
// web to have let the caller in, and changes the store only through errand's clients. The
// names of body types are those of the published schemas, so they must not change. Unknown
// parameters and fields are refused, so that a misspelling never widens an action.
package api
