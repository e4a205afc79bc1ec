// Package webjobs owns the formats of Azure WebJobs that errand follows: settings.job,
// its schedules, the text of arguments and the IDs of runs. It touches no store. An
// edit of a settings.job keeps the other keys and the comments.
package webjobs
