package cron

// A dialect lists how one tool's cron text differs from Hangfire's, which is the zero value.
type dialect struct {
	bothDays bothDaysRule
	reversed reversedRule

	noSeconds       bool
	noExtensions    bool // ?, L, W and #
	noSundayAsSeven bool
	namesByPrefix   bool
	wildcardInLists bool
	anyStep         bool
}

// A bothDaysRule says what it means to restrict the day of the month and the day of the week.
type bothDaysRule int

const (
	bothDaysMustMatch bothDaysRule = iota
	eitherDayMatches
	bothDaysRefused
)

// A reversedRule says what a range such as 22-2 means.
type reversedRule int

const (
	reversedWraps reversedRule = iota
	reversedSwaps
	reversedRefused
)

var unprefixed = dialect{bothDays: bothDaysRefused}

var dialectsByPrefix = map[string]dialect{
	"hangfire": {},
	"azure": {
		reversed:        reversedSwaps,
		noExtensions:    true,
		noSundayAsSeven: true,
		namesByPrefix:   true,
		wildcardInLists: true,
		anyStep:         true,
	},
	"unix": {bothDays: eitherDayMatches, reversed: reversedRefused, noSeconds: true},
}
