package web

import "html/template"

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
