package anystore

import (
	"strings"
	"testing"
)

func FuzzParse(f *testing.F) {
	for _, around := range [][2]string{
		{"", ".db"}, {"sqlite:", ""}, {"sqlite://", ""}, {`C:\`, ""}, {"memory:", ""}, {"postgres://u:", "@host/db"},
		{"Redis://:", "@host"}, {"mysql://u:", "@host"}, {"host=db password=", ""}, {"u:", "@host/db"}, {" postgres://u:", "@host"},
	} {
		f.Add(around[0], around[1])
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		const secret = "s3cr_t" // no scheme has an underscore
		url := before + secret + after
		which, address, err := parse(url)
		switch lower := strings.ToLower(url); {
		case err != nil && strings.Contains(err.Error(), secret):
			t.Fatalf("the error for %q quotes it: %v", url, err)
		case err != nil:
		case which == memory || !strings.HasSuffix(lower, strings.ToLower(address)):
			t.Fatalf("%q became %v, %q", url, which, address)
		case which == sqlite && strings.Contains(url, "://") && !strings.HasPrefix(lower, "sqlite:") && !windowsPath.MatchString(url):
			t.Fatalf("the URL %q was taken for a file", url)
		}
	})
}
