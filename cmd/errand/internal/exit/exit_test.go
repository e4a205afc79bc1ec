package exit

import (
	"errors"
	"strings"
	"testing"
)

func TestReportHidesPasswords(t *testing.T) {
	for text, want := range map[string]string{
		`unknown command "postgres://u:p@ss@db/x"`:    `unknown command "postgres://u:xxxxx@db/x"`,
		`"redis://:pass-cut-sh" is not an ID`:         `"redis://:xxxxx" is not an ID`,
		`"redis://h?password=pass&db=1" is not an ID`: `"redis://h?password=xxxxx&db=1" is not an ID`,
		`GET http://127.0.0.1:80: 500`:                `GET http://127.0.0.1:80: 500`,
		`no store in "postgres://db:5432/x?schema=y"`: `no store in "postgres://db:5432/x?schema=y"`,
	} {
		var got strings.Builder
		Report(&got, errors.New(text))
		if got.String() != "errand: "+want+"\n" {
			t.Errorf("got %q, want %q", got.String(), want)
		}
	}
}
