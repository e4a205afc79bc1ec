package web

import (
	"fmt"
	"html/template"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/errand/errand"
	"github.com/errand/errand/internal/front/jsonview"
	"github.com/errand/errand/web/internal/words"
)

var templateFuncs = template.FuncMap{
	"text": text, "brief": brief, "json": showJSON, "errorOf": jsonview.ErrorOf,
	"num": func(n int) string { return words.Number(int64(n)) }, "num64": words.Number, "compact": compact, "plural": words.Plural,
	"ago": ago, "lapse": lapse, "since": time.Since, "stamp": stamp, "zoned": zoned,
	"link": link, "shortID": shortID, "title": title[errand.State], "sentence": title[string], "join": strings.Join, "has": slices.Contains[[]string],
	"argsOf":   func(j *errand.Job) string { return brief(140, string(j.MaskedArgs())) },
	"asset":    func(name string) string { return "assets/" + name + "?v=" + assetVersion() },
	"sections": func() []section { return sections },
	"icon":     icon, "badge": badgeOf, "linkIDs": linkIDs, "actionsOn": actionsOn,
	"unlisted": unlisted, "measure": measure, "percent": percent,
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

func text(s string) string { return visible(words.Clip(s, maxShown)) }

// brief returns the start of s, on one line.
func brief(n int, s string) string {
	return strings.Join(strings.Fields(visible(words.Clip(s, n))), " ")
}

func title[S ~string](s S) string {
	return strings.ToUpper(string(s[:min(1, len(s))])) + string(s[min(1, len(s)):])
}

func compact(n int) string {
	switch {
	case n >= 999_500:
		return fmt.Sprintf("%.1fM", float64(n)/1e6)
	case n >= 10_000:
		return fmt.Sprintf("%.0fk", float64(n)/1e3)
	}
	return words.Number(int64(n))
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

// percent never rounds a share to 0% or to 100%.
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
	phrase := strings.Replace(lapse(d.Abs()), ".0", "", 1)
	switch {
	case d == 0:
		phrase = "just now"
	case d < 0:
		phrase = "in " + phrase
	default:
		phrase += " ago"
	}
	return template.HTML(fmt.Sprintf(`<time datetime="%s" title="%s">%s</time>`, t.UTC().Format(time.RFC3339), t.UTC().Format(stampLayout), phrase))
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

// shortID returns an ID's end, since its start is a time that neighbours share.
func shortID(id errand.ID) string {
	s := id.String()
	return s[len(s)-8:]
}

// icons are paths on a grid of 20 by 20, drawn as strokes.
var icons = map[string]string{
	"logo":      "M3 6h5M2 10h3M7.5 11l3 3.5L17.5 5.5",
	"Overview":  "M2 10.5h3.5L8 4l4 12 2.5-5.5H18",
	"Jobs":      "M7 5h10M7 10h10M7 15h10M3.2 5h.1M3.2 10h.1M3.2 15h.1",
	"Failures":  "M10 3l7.5 13.5h-15zM10 8.5v3.2M10 14v.1",
	"Kinds":     "M3.5 3.5h5v5h-5zM14 3.3a2.7 2.7 0 100 5.4 2.7 2.7 0 000-5.4zM6 11.5l2.9 5H3.1zM11.5 11.5h5v5h-5z",
	"edit":      "M3.5 16.5l.8-3.6 9.4-9.4 2.8 2.8-9.4 9.4zM11.8 5.4l2.8 2.8",
	"Schedules": "M10 3a7 7 0 100 14 7 7 0 000-14zM10 6.2V10l2.6 1.8",
	"Scripts":   "M2.5 3.5h15v13h-15zM6 7.5L8.5 10 6 12.5M10.5 12.5H14",
	"Queues":    "M10 3l7.5 3.8-7.5 3.8-7.5-3.8zM2.5 10.2L10 14l7.5-3.8M2.5 13.6l7.5 3.8 7.5-3.8",
	"Servers":   "M3 3.5h14v5.5H3zM3 11h14v5.5H3zM6 6.25h.1M6 13.75h.1",
	"API":       "M6.5 6l-4 4 4 4M13.5 6l4 4-4 4M11.2 4.5l-2.4 11",
	"requeue":   "M16 10a6 6 0 11-2-4.5L16.2 7.5M16.5 3.5v4.2h-4.2",
	"run":       "M6 4l10 6-10 6z",
	"pause":     "M7 4.5v11M13 4.5v11",
	"stop":      "M5 5h10v10H5z",
	"upload":    "M10 13V3.5M6.5 7L10 3.5 13.5 7M3.5 13v3.5h13V13",
	"rollback":  "M7 3.5L3.5 7 7 10.5M3.5 7H12a4.5 4.5 0 010 9H7",
	"cancel":    "M10 3a7 7 0 100 14 7 7 0 000-14zM5 5l10 10",
	"delete":    "M3.5 5.5h13M8 5.5V3h4v2.5M5 5.5L6 17h8l1-11.5",
	"search":    "M9 3.5a5.5 5.5 0 100 11 5.5 5.5 0 000-11zM13 13l4 4",
	"check":     "M4 10.5l4 4 8-9",
	"zone":      "M10 3a7 7 0 100 14 7 7 0 000-14zM3 10h14M10 3c-3.6 3.8-3.6 10.2 0 14 3.6-3.8 3.6-10.2 0-14z",
	"skip":      "M4.5 4.5l8 5.5-8 5.5zM15.5 4.5v11",
	"theme":     "M16.5 11.8A7 7 0 118.2 3.5a6 6 0 008.3 8.3z",
	"signout":   "M8 3.5H4v13h4M8.5 10H17M14 6.5l3.5 3.5-3.5 3.5",
}

func icon(name string) template.HTML {
	return template.HTML(`<svg class="icon" viewBox="0 0 20 20" aria-hidden="true"><path d="` + icons[name] + `"/></svg>`)
}
