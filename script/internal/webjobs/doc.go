// Package webjobs owns the formats of Azure WebJobs that errand follows: the syntax
// of settings.job, its schedules and the IDs of runs. It touches no file and no store.
// An edit of a settings.job keeps the other keys and the comments.
package webjobs
