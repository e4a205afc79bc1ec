// Package cron turns schedule text into times.
//
// The text is five fields (minute, hour, day of month, month, day of week), six
// with seconds first, a macro such as "@daily", or an interval such as
// "@every 90s". "CRON_TZ=Zone" in front fixes its time zone.
//
// Tools disagree about an expression that restricts both day fields, so it is
// refused until a prefix names the dialect: under "hangfire:" and "azure:" both
// fields must match, and under "unix:" either may.
//
// When clocks go forward, all matches in the skipped span become one firing at
// the first valid instant. When they go back, an expression with a wildcard, a
// range or a step in its second, minute or hour field fires in both passes, and
// any other in the first pass only.
//
// The package keeps no state and never reads the clock: a result depends only on the
// text, the given time and the rules of the zone.
package cron
