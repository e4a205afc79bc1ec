// Package refusal has the errors with which a rule says no, and the checks of
// names and sizes that every layer shares.
//
// It touches no store. A refusal means that nothing was written and that asking
// again will not help, so no loop retries one.
package refusal
