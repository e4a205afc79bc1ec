// Package workspace owns a runner's working copies of scripts, and writes only under
// its root folder. A copy stays while a run uses it. Other programs may remove its
// files at any time, so each run first checks them and restores what is damaged.
package workspace
