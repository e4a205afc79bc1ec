package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func person(id int) string {
	return strings.ReplaceAll(`{
		"id": #, "name": "Person #", "username": "user#", "email": "user#@example.com", "phone": "555-010#", "website": "#.example",
		"address": {"street": "# High St", "suite": "Apt. #", "city": "Łódź", "zipcode": "0#", "geo": {"lat": "-#.50", "lng": "#.25"}},
		"company": {"name": "O'Co #", "catchPhrase": "phrase #", "bs": "bs #"}}`, "#", strconv.Itoa(id))
}

func people(n int) (entries []string) {
	for id := range n {
		entries = append(entries, person(id+1))
	}
	return entries
}

// paged answers as json-server does when asked for three users a page.
func paged(entries ...string) http.HandlerFunc {
	pages := slices.Collect(slices.Chunk(entries, 3))
	return func(w http.ResponseWriter, r *http.Request) {
		page, _ := strconv.Atoi(r.FormValue("_page"))
		page = max(page, 1)
		link := func(page int, rel string) string {
			return fmt.Sprintf(`<http://%s/users?_sort=id,name&_page=%d>; rel="%s"`, r.Host, page, rel)
		}
		links := []string{link(1, "first"), link(len(pages), "last")}
		if page < len(pages) {
			links = slices.Insert(links, 1, link(page+1, "next"))
		}
		w.Header().Set("Link", strings.Join(links, ", "))
		fmt.Fprintf(w, "[%s]", strings.Join(pages[page-1], ","))
	}
}

func openDatabase(t *testing.T, path string) *database {
	t.Helper()
	db := &database{path: path}
	if err := db.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Stop(t.Context()) })
	return db
}

func newDatabase(t *testing.T) *database {
	return openDatabase(t, filepath.Join(t.TempDir(), "my users #1 100%.db"))
}

func syncFrom(t *testing.T, db *database, handler http.HandlerFunc) error {
	server := httptest.NewServer(handler)
	defer server.Close()
	first, _ := url.Parse(server.URL + "/users")
	return syncUsers(t.Context(), api{first, time.Hour}, db)
}

func mustSync(t *testing.T, db *database, entries ...string) {
	t.Helper()
	if err := syncFrom(t, db, paged(entries...)); err != nil {
		t.Fatal(err)
	}
}

const (
	rowCounts = `SELECT concat_ws(' ', (SELECT count(*) FROM users), (SELECT count(*) FROM addresses),
		(SELECT count(*) FROM geos), (SELECT count(*) FROM companies))`
	wholeUser = `SELECT concat_ws('|', u.name, username, email, phone, website, street, suite, city, zipcode, lat, lng, c.name, catch_phrase, bs)
		FROM users u JOIN addresses USING (user_key) JOIN geos USING (user_key) JOIN companies c USING (user_key) WHERE id = `
)

func wantRow(t *testing.T, db *database, query, want string) {
	t.Helper()
	var got string
	if err := db.db.QueryRowContext(t.Context(), query).Scan(&got); err != nil || got != want {
		t.Errorf("got %q, %v; want %q from %s", got, err, want, query)
	}
}

func TestAddsOnlyWhatIsMissing(t *testing.T) {
	db := newDatabase(t)
	for range 2 {
		mustSync(t, db, people(10)...)
		wantRow(t, db, rowCounts, "10 10 10 10")
	}
	mustSync(t, db, slices.Insert(people(10), 4, person(11))...)
	wantRow(t, db, rowCounts, "11 11 11 11")
	wantRow(t, db, wholeUser+"11",
		"Person 11|user11|user11@example.com|555-01011|11.example|11 High St|Apt. 11|Łódź|011|-11.50|11.25|O'Co 11|phrase 11|bs 11")
	if _, err := os.Stat(db.path); err != nil {
		t.Error(err)
	}
}

func TestKnownByIDUsernameOrEmail(t *testing.T) {
	db := newDatabase(t)
	mustSync(t, db, person(1))
	mustSync(t, db,
		`{"id": "1", "username": "a", "email": "a@example.com"}`,
		`{"id": 2, "username": "USER1", "email": "b@example.com"}`,
		`{"id": 3, "username": "c", "email": "User1@Example.com"}`,
		person(4), person(4))
	wantRow(t, db, "SELECT group_concat(username, ' ' ORDER BY id) FROM users", "user1 user4")
}

func TestMissingMembersLoseNobody(t *testing.T) {
	db := newDatabase(t)
	for range 2 {
		mustSync(t, db,
			`{"id": 1}`, `{"id": 2, "email": "", "address": null, "company": {}}`, `{"username": "no-id", "address": {"city": "Oslo"}}`,
			`{"id": 9007199254740993, "email": null, "address": {"geo": {"lat": 1.50}}}`,
			`{"name": "nobody"}`, `null`, `7`, `{"id": {}}`, person(5))
		wantRow(t, db, rowCounts, "5 3 2 2")
	}
	wantRow(t, db, "SELECT id || ' ' || lat FROM users JOIN geos USING (user_key) WHERE lng IS NULL", "9007199254740993 1.50")
}

func TestAFailingAPIChangesNothing(t *testing.T) {
	answer := func(link, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Link", link)
			_, _ = io.WriteString(w, body)
		}
	}
	one := "[" + person(2) + "]"
	db := newDatabase(t)
	mustSync(t, db, person(1))
	for want, handler := range map[string]http.HandlerFunc{
		"_page=2: status 500": func(w http.ResponseWriter, r *http.Request) {
			if r.FormValue("_page") == "2" {
				w.WriteHeader(http.StatusInternalServerError)
			}
			paged(people(5)...)(w, r)
		},
		"bad JSON: unexpected EOF":    answer("", one[:50]),
		"bad JSON: invalid character": answer("", "<html>"),
		"not a JSON array":            answer("", `{"data": []}`),
		"the answer is not":           answer("", "null"),
		"the pages do not end":        answer("<?again>; rel=next", one),
		"on another server":           answer(`<http://127.0.0.1/users>; title="a, b"; rel="next"`, one),
	} {
		if err := syncFrom(t, db, handler); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want one with %q", err, want)
		}
		wantRow(t, db, rowCounts, "1 1 1 1")
	}
}

func TestASilentAPITimesOut(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer server.Close()
	first, _ := url.Parse(server.URL)
	if _, err := (api{first, time.Millisecond}).users(t.Context()); err == nil || !strings.Contains(err.Error(), "no complete answer in 1ms") {
		t.Errorf("error = %v", err)
	}
}

func TestARunIsOneTransaction(t *testing.T) {
	db := newDatabase(t)
	const sabotage = `CREATE TRIGGER full BEFORE INSERT ON companies WHEN new.bs = 'bs 5' BEGIN SELECT raise(ABORT, 'disk full'); END`
	if _, err := db.db.ExecContext(t.Context(), sabotage); err != nil {
		t.Fatal(err)
	}
	if err := syncFrom(t, db, paged(people(5)...)); err == nil || !strings.Contains(err.Error(), "disk full") {
		t.Errorf("error = %v", err)
	}
	wantRow(t, db, rowCounts, "0 0 0 0")
}

func TestJSONPlaceholderUsers(t *testing.T) {
	dir := os.Getenv("ERRAND_TESTDATA")
	if dir == "" {
		t.Skip("ERRAND_TESTDATA is not set, so JSONPlaceholder's users are not at hand")
	}
	data, err := os.ReadFile(filepath.Join(dir, "jsonplaceholder", "users.json"))
	if err != nil {
		t.Fatal(err)
	}
	var raw []json.RawMessage
	if err := json.Unmarshal(data, &raw); err != nil {
		t.Fatal(err)
	}
	var entries []string
	for _, entry := range raw {
		entries = append(entries, string(entry))
	}

	db := newDatabase(t)
	for range 2 {
		mustSync(t, db, entries...)
		wantRow(t, db, rowCounts, "10 10 10 10")
	}
	// All 14 strings of each user must be stored as the file has them.
	for i, entry := range entries {
		var row string
		if err := db.db.QueryRowContext(t.Context(), wholeUser+strconv.Itoa(i+1)).Scan(&row); err != nil {
			t.Fatal(err)
		}
		values := strings.Split(row, "|")
		if len(values) != 14 || slices.ContainsFunc(values, func(v string) bool { return !strings.Contains(entry, `: "`+v+`"`) }) {
			t.Errorf("user %d was stored as %s", i+1, row)
		}
	}
	mustSync(t, db, append(entries, person(11))...)
	wantRow(t, db, rowCounts, "11 11 11 11")
}
