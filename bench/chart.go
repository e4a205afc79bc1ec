package main

import (
	"bytes"
	"html/template"
	"os"
)

// The chart's measures, in pixels.
const (
	chartRow   = 38
	chartTitle = 34
	chartBars  = 470
)

var chartTemplate = template.Must(template.New("chart").Parse(
	`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {{.Height}}" font-family="sans-serif" font-size="12" fill="#222" role="img">
<title>Jobs a second, errand beside its peer on each store</title>
<rect width="100%" height="100%" fill="#fff"/>
{{- range .Rows}}
<g transform="translate(110 {{.Y}})">
{{- with .Title}}<text x="-100" y="-10" font-size="14" font-weight="bold">{{.}}</text>{{end}}
<text x="-8" y="19" text-anchor="end">{{.Name}}</text>
<rect width="{{printf "%.1f" .Ours.Width}}" height="14" fill="#1f6feb"/><text x="{{printf "%.1f" .Ours.Width}}" dx="5" y="11">{{.Ours.Label}}</text>
<rect y="15" width="{{printf "%.1f" .Theirs.Width}}" height="14" fill="#999"/><text x="{{printf "%.1f" .Theirs.Width}}" dx="5" y="26">{{.Theirs.Label}}</text>
</g>
{{- end}}
</svg>
`))

type bar struct {
	Width float64
	Label string
}

type barPair struct {
	Y            int
	Title, Name  string
	Ours, Theirs bar
}

// writeChart draws the rates that were measured beside a peer on one server with one kind, all to one scale.
func writeChart(path string, results []result) error {
	if path == "" {
		return nil
	}
	var drawn []result
	var most float64
	for _, r := range results {
		if r.against.peer && r.point == (point{}) && r.theirs > 0 && !r.unit.lowerIsBetter {
			drawn, most = append(drawn, r), max(most, r.ours, r.theirs)
		}
	}
	var chart struct {
		Height int
		Rows   []barPair
	}
	for i, r := range drawn {
		barOf := func(who string, rate float64) bar {
			return bar{chartBars * rate / most, who + " " + r.unit.format(rate)}
		}
		row := barPair{Name: r.name, Ours: barOf("errand", r.ours), Theirs: barOf(r.against.name, r.theirs)}
		if i == 0 || r.store != drawn[i-1].store {
			row.Title = map[backend]string{onSQLite: "SQLite", onPostgres: "PostgreSQL", onRedis: "Redis"}[r.store]
			chart.Height += chartTitle
		}
		row.Y = chart.Height
		chart.Height, chart.Rows = chart.Height+chartRow, append(chart.Rows, row)
	}
	var svg bytes.Buffer
	if err := chartTemplate.Execute(&svg, chart); err != nil {
		return err
	}
	return os.WriteFile(path, svg.Bytes(), 0o600)
}
