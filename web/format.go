package web

import (
	"fmt"
	"html/template"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
)

var templateFuncs = template.FuncMap{
	"text": text, "brief": brief, "json": showJSON, "errorOf": jsonview.ErrorOf,
	"num": func(n int) string { return number(int64(n)) }, "num64": number, "compact": compact, "plural": plural,
	"ago": ago, "lapse": lapse, "since": time.Since, "stamp": stamp, "zoned": zoned,
	"link": link, "shortID": shortID, "title": title[errand.State], "sentence": title[string], "join": strings.Join, "has": slices.Contains[[]string],
	"argsOf":   func(j *errand.Job) string { return brief(140, string(j.MaskedArgs())) },
	"asset":    func(name string) string { return "assets/" + name + "?v=" + assetVersion() },
	"sections": func() []section { return sections },
	"icon":     icon, "badge": badgeOf, "linkIDs": linkIDs, "actionsOn": actionsOn,
	"unlisted": unlisted, "measure": measure, "percent": percent,
}

// clip cuts s to about n bytes.
func clip(s string, n int) string {
	if len(s) <= n {
		return s
	}
	return strings.ToValidUTF8(s[:n], "") + "…"
}

// hidden reports whether r would not show, or would reorder the text around it.
func hidden(r rune) bool {
	return unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r)
}

// visible replaces hidden characters and invalid UTF-8 with signs that can be seen.
func visible(s string) string {
	const controlPictures = '\u2400'
	return strings.Map(func(r rune) rune {
		switch {
		case !hidden(r):
			return r
		case r < ' ':
			return controlPictures + r
		}
		return unicode.ReplacementChar
	}, strings.ReplaceAll(s, "\r\n", "\n"))
}

const maxShown = 16 << 10

func text(s string) string { return visible(clip(s, maxShown)) }

// brief returns the start of s, on one line.
func brief(n int, s string) string { return strings.Join(strings.Fields(visible(clip(s, n))), " ") }

func title[S ~string](s S) string {
	return strings.ToUpper(string(s[:min(1, len(s))])) + string(s[min(1, len(s)):])
}

func number(n int64) string {
	s := strconv.FormatInt(n, 10)
	for i := len(s) - 3; i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

func compact(n int) string {
	switch {
	case n >= 999_500:
		return fmt.Sprintf("%.1fM", float64(n)/1e6)
	case n >= 10_000:
		return fmt.Sprintf("%.0fk", float64(n)/1e3)
	}
	return number(int64(n))
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(int64(n)) + " " + noun
}

func lapse(d time.Duration) string {
	const day = 24 * time.Hour
	d = max(d, 0)
	switch {
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < 10*time.Second:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 2*day:
		return strings.TrimSuffix(fmt.Sprintf("%d h %d min", d/time.Hour, d%time.Hour/time.Minute), " 0 min")
	}
	return fmt.Sprintf("%d days", d/day)
}

// measure is lapse for figures that are compared, which need digits at every scale.
func measure(d time.Duration) string {
	switch {
	case d < time.Millisecond:
		return fmt.Sprintf("%d µs", d.Microseconds())
	case d < 10*time.Millisecond:
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	case d >= time.Minute && d < 10*time.Minute:
		return fmt.Sprintf("%.1f min", d.Minutes())
	}
	return lapse(d)
}

// percent rounds no share to none or to all.
func percent(part, whole int64) string {
	switch share := 100 * float64(part) / float64(max(whole, 1)); {
	case part > 0 && share < 0.1:
		return "under 0.1%"
	case part < whole && share > 99.9:
		return "over 99.9%"
	default:
		return strings.TrimSuffix(fmt.Sprintf("%.1f", share), ".0") + "%"
	}
}

const stampLayout = "2006-01-02 15:04:05 UTC"

// stamp returns a time element, which the browser may rewrite for the viewer's zone.
func stamp(t time.Time) template.HTML {
	return template.HTML(fmt.Sprintf(`<time datetime="%s">%s</time>`, t.UTC().Format(time.RFC3339), t.UTC().Format(stampLayout)))
}

func zoned(t time.Time) string { return t.Format("Mon 2 Jan 2006, 15:04:05 MST") }

// ago returns a time element that says how far t is from now.
func ago(t time.Time) template.HTML {
	d := time.Since(t).Round(time.Second)
	words := strings.Replace(lapse(d.Abs()), ".0", "", 1)
	switch {
	case d == 0:
		words = "just now"
	case d < 0:
		words = "in " + words
	default:
		words += " ago"
	}
	return template.HTML(fmt.Sprintf(`<time datetime="%s" title="%s">%s</time>`, t.UTC().Format(time.RFC3339), t.UTC().Format(stampLayout), words))
}

// link adds pairs of a name and a value to a path, apart from those with no value.
func link(path string, pairs ...string) string {
	query := url.Values{}
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			query.Add(pair[0], pair[1])
		}
	}
	return withQuery(path, query)
}

func withQuery(path string, query url.Values) string {
	return strings.TrimSuffix(path+"?"+query.Encode(), "?")
}

var uuidPattern = regexp.MustCompile(`\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b`)

// linkIDs escapes text, and links each job's ID in it to the job, and any other UUID to a search for it.
func linkIDs(text string) template.HTML {
	return template.HTML(uuidPattern.ReplaceAllStringFunc(template.HTMLEscapeString(text), func(id string) string {
		const versionAt = 14
		if id[versionAt] == '7' {
			return fmt.Sprintf(`<a href="jobs/%s">%[1]s</a>`, id)
		}
		return fmt.Sprintf(`<a href="jobs?q=%s">%[1]s</a>`, id)
	}))
}

// shortID is an ID's end, since its start is a time that neighbours share.
func shortID(id errand.ID) string {
	s := id.String()
	return s[len(s)-8:]
}
