package anystore

import "testing"

func TestParse(t *testing.T) {
	for _, path := range []string{
		"errand.db", "memory", "redis", "data/errand.db", "./a=b.db", "../a:b.db", "/srv/day=1/12:00.db", "me@work.db",
		`C:\data\errand.db`, "c:/data/errand.db", `\\server\share\errand.db`, `\\?\C:\errand.db`, `.\errand.db`,
	} {
		if which, address, err := parse(path); which != sqlite || address != path {
			t.Errorf("parse(%q) = %v, %q, %v; want that file", path, which, address, err)
		}
	}
	for _, c := range []struct {
		url     string
		which   backend
		address string
	}{
		{"sqlite:a=b:c.db", sqlite, "a=b:c.db"},
		{`SQLite:C:\errand.db`, sqlite, `C:\errand.db`},
		{"postgres://u:P@host/db", postgres, "postgres://u:P@host/db"},
		{"PostgreSQL:///db?host=/run", postgres, "postgresql:///db?host=/run"},
		{"redis://host", redis, "redis://host"},
		{"rediss://host", redis, "rediss://host"},
		{"memory:", memory, ""},
	} {
		if which, address, err := parse(c.url); which != c.which || address != c.address {
			t.Errorf("parse(%q) = %v, %q, %v; want %v, %q", c.url, which, address, err, c.which, c.address)
		}
	}
}
