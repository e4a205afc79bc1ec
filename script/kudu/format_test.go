package kudu

import (
	"testing"
	"time"
)

func TestFormats(t *testing.T) {
	for _, c := range [][2]string{
		{timeSpan(0), "00:00:00"},
		{timeSpan(1500 * time.Millisecond), "00:00:01.5000000"},
		{timeSpan(49*time.Hour + time.Minute), "2.01:01:00"},
		{dateTime(time.Date(2024, 3, 1, 13, 30, 0, 123456789, time.FixedZone("", 3600))), "2024-03-01T12:30:00.1234567Z"},
		{dateTime(time.Time{}), "0001-01-01T00:00:00"},
		{normalSchedule("0 */15 * * * *"), "0 0,15,30,45 * * * *"},
		{normalSchedule("0-59 1,2,3,5 22-2 31 Jan,dec mon-fri"), "* 1-3,5 2-22 31 1,12 1-5"},
		{normalSchedule("unix: */5 * * * *"), "unix: */5 * * * *"},
		{normalSchedule("@daily"), "@daily"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
