package pgstore

import (
	"net/url"
	"strings"
	"testing"
)

// FuzzURL puts a password into a URL both escaped and, as people do, bare.
func FuzzURL(f *testing.F) {
	for _, seed := range []string{"", "@", "/", "?", "#", "%", ":", "@x/", "/?a=", " ", "\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, middle string) {
		const head, tail = "h3ad", "t4il"
		if strings.Contains(middle, "file") || strings.Contains(middle, "ssl") || strings.Contains(middle, "service") {
			t.Skip("the driver would read the file that a parameter names")
		}
		password := head + middle + tail
		_, err := parseURL("postgres://user:" + password + "@127.0.0.1/db")
		if err != nil && (strings.Contains(err.Error(), head) || strings.Contains(err.Error(), tail)) {
			t.Errorf("the error quotes the password %q: %v", password, err)
		}
		config, err := parseURL("postgres://" + url.UserPassword("user", password).String() + "@127.0.0.1/db")
		if !strings.Contains(middle, "\x00") && (err != nil || config.ConnConfig.Password != password) {
			t.Errorf("the escaped password %q did not arrive: %v", password, err)
		}
	})
}
