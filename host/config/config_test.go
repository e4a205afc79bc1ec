package config

import (
	"encoding/json"
	"errors"
	"flag"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"
)

type job struct {
	URL     string
	Timeout time.Duration
	Headers map[string]string
	Args    json.RawMessage
}

type common struct{ Region string }

type settings struct {
	common
	Name       string
	MaxWorkers int `help:"how many at once"`
	Big        uint64
	Small      int8
	Ratio      float64
	Verbose    bool
	Interval   time.Duration
	Retries    *int
	Bind       netip.Addr
	Tags       []string
	Steps      []job
	Jobs       map[string]job
	Env        map[string]string
	Spare      *job
	Renamed    string `config:"alias"`
	Hidden     string `config:"-"`
	Logging    Logging
}

type files map[string]string

type scenario struct {
	files   files
	env     map[string]string
	args    []string
	options Options
}

func (s scenario) load(t *testing.T, into *settings) (Loaded, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range s.files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for name, value := range s.env {
		t.Setenv(name, value)
	}
	s.options.EnvPrefix, s.options.Args = "T5_", s.args
	return Load(into, s.options)
}

func yamlFile(text string) scenario    { return scenario{files: files{"appsettings.yaml": text}} }
func jsonFile(text string) scenario    { return scenario{files: files{"appsettings.json": text}} }
func withArgs(args ...string) scenario { return scenario{args: args} }

func utf16(text string) string {
	encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

func wantSettings(t *testing.T, got, want settings) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(settings{}), cmpopts.EquateComparable(netip.Addr{})); diff != "" {
		t.Errorf("settings (-want +got):\n%s", diff)
	}
}

func TestLoad(t *testing.T) {
	tests := map[string]struct {
		scenario
		defaults, want settings
	}{
		"nothing": {defaults: settings{Name: "d"}, want: settings{Name: "d"}},
		"each layer beats the one before": {
			scenario{
				files: files{
					"appsettings.yaml":            "name: file\nregion: file\nalias: file\nmax_workers: 1\n",
					"appsettings.production.json": `{"Region": "overlay", "ALIAS": "overlay", "maxWorkers": 2}`,
					"appsettings.Staging.yaml":    "name: wrong",
				},
				env:  map[string]string{"T5_ALIAS": "variable", "T5_MAX_WORKERS": "3", "T5_NAME": ""},
				args: []string{"--max-workers", "4"},
			},
			settings{Name: "default", Ratio: 0.5},
			settings{Ratio: 0.5, Name: "file", common: common{"overlay"}, Renamed: "variable", MaxWorkers: 4},
		},
		"appsettings.json as Windows saves it": {
			scenario: jsonFile("\ufeff{\r\n // why\r\n \"$schema\": \"x\", \"NAME\": \"caf\\u00e9 // é\", /* note */ \"Interval\": \"1.02:03:04.5\",\r\n" +
				` "Verbose": "True", "Big": 18446744073709551615, "Tags": ["a",], "Logging:Format": "Json", "Region": null,` +
				` "Logging": {"LogLevel": {"Default": "Warning", "Microsoft.Hosting": "Debug",},},} // end`),
			want: settings{
				Name: "café // é", Interval: 26*time.Hour + 3*time.Minute + 4500*time.Millisecond, Verbose: true, Big: 1<<64 - 1, Tags: []string{"a"},
				Logging: Logging{Format: FormatJSON, LogLevel: Levels{"default": Level(slog.LevelWarn), "microsoft.hosting": Level(slog.LevelDebug)}},
			},
		},
		"UTF-16 JSON":             {scenario: jsonFile(utf16(`{"name": "Zoë"}`)), want: settings{Name: "Zoë"}},
		"UTF-16 YAML":             {scenario: yamlFile(utf16("name: Zoë\r\n")), want: settings{Name: "Zoë"}},
		"YAML with nothing in it": {scenario: yamlFile("# later\n---\n")},
		"text stays as written": {
			scenario: yamlFile("name: 1.10\nregion: no\nsmall: 010\ntags: [01234, 2024-01-02, True]\n"),
			want:     settings{Name: "1.10", common: common{"no"}, Small: 10, Tags: []string{"01234", "2024-01-02", "True"}},
		},
		"a whole number with a point": {scenario: jsonFile(`{"small": 5.0}`), want: settings{Small: 5}},
		"zero values beat defaults": {
			yamlFile("name: ''\nverbose: off\ninterval: 0\ntags: []\nretries: 0\nratio:\n"),
			settings{Name: "d", Verbose: true, Interval: time.Hour, Tags: []string{"d"}, Ratio: 2},
			settings{Retries: new(0), Ratio: 2, Tags: []string{}},
		},
		"pointers and text types": {
			scenario: yamlFile("bind: 127.0.0.1\nspare: {timeout: 7d12h}\n"),
			want:     settings{Bind: netip.MustParseAddr("127.0.0.1"), Spare: &job{Timeout: 180 * time.Hour}},
		},
		"map keys keep their spelling": {
			scenario: scenario{
				files: files{"appsettings.yaml": "env: {http_proxy: a, HTTP_PROXY: b}\njobs:\n  Mail.Send:\n    URL: u\n    headers: {X-Api-Key: old, Accept: c}\n  a:b: {url: v}\n"},
				env:   map[string]string{"T5_ENV__HTTP_PROXY": "B", "T5_ENV__NewOne": "n", "T5_JOBS__MAIL.SEND__HEADERS__X_API_KEY": "new"},
				args:  []string{"--jobs:mail.send:timeout=1s"},
			},
			want: settings{
				Env: map[string]string{"http_proxy": "a", "HTTP_PROXY": "B", "NewOne": "n"},
				Jobs: map[string]job{
					"Mail.Send": {URL: "u", Timeout: time.Second, Headers: map[string]string{"X-Api-Key": "new", "Accept": "c"}},
					"a:b":       {URL: "v"},
				},
			},
		},
		"maps add to their defaults": {
			withArgs("--env.B=2"), settings{Env: map[string]string{"A": "1"}}, settings{Env: map[string]string{"A": "1", "B": "2"}},
		},
		"a list replaces the one before": {
			scenario{files: files{"appsettings.yaml": "tags: [a, b]\nsteps: [{url: u}]", "appsettings.Production.yaml": "tags: c, d"}},
			settings{Steps: []job{{Timeout: 1}, {Timeout: 2}}},
			settings{Tags: []string{"c, d"}, Steps: []job{{URL: "u"}}},
		},
		"an index changes one item": {
			scenario: scenario{
				files: files{"appsettings.json": `{"steps": [{"url": "u", "timeout": "1s"}], "tags:0": "a", "tags:1": "b"}`},
				env: map[string]string{
					"T5_STEPS__0__URL": "U", "T5_STEPS__1__URL": "v", "T5_TAGS__10": "k", "T5_TAGS__2": "C", "T5_TAGS": "a,b,c,d,e,f,g,h,i,j",
				},
			},
			want: settings{Steps: []job{{URL: "U", Timeout: time.Second}, {URL: "v"}}, Tags: strings.Split("abCdefghijk", "")},
		},
		"flags": {
			scenario: withArgs("--verbose", "-name", "a=b", "--small", "-3", "--tags=a, b", "--tags", "c", "--logging.log-level", "debug", "--logging.log-level.Web=none"),
			want: settings{
				Verbose: true, Name: "a=b", Small: -3, Tags: []string{"a", "b", "c"},
				Logging: Logging{LogLevel: Levels{"default": Level(slog.LevelDebug), "web": Level(levelNames["none"])}},
			},
		},
		"anchors": {
			scenario: yamlFile("x-job: &j {url: u, timeout: 1s}\nsteps:\n- *j\n- {url: v, <<: *j}\n"),
			want:     settings{Steps: []job{{URL: "u", Timeout: time.Second}, {URL: "v", Timeout: time.Second}}},
		},
		"raw JSON": {
			scenario: scenario{
				files: files{"appsettings.yaml": "steps:\n- args: {ID: 9007199254740993, s: '1', on: True, l: [~, 0x1F]}\n"},
				args:  []string{`--spare.args={"a":1}`},
			},
			want: settings{
				Steps: []job{{Args: json.RawMessage(`{"ID":9007199254740993,"s":"1","on":true,"l":[null,"0x1F"]}`)}},
				Spare: &job{Args: json.RawMessage(`{"a":1}`)},
			},
		},
		"variables that are not settings": {scenario: scenario{env: map[string]string{"T5_SERVICE_PORT": "80", "T5_HIDDEN": "x", "NAME": "x"}}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			got := test.defaults
			if _, err := test.load(t, &got); err != nil {
				t.Fatal(err)
			}
			wantSettings(t, got, test.want)
		})
	}
}

func TestChoiceOfFiles(t *testing.T) {
	all := files{"appsettings.json": "{}", "app.yml": "", "etc/a": "", "etc/a.Dev": "", "etc/b.jsonc": "{}", "etc/b.dev.jsonc": "{}"}
	env := map[string]string{"T5_CONFIG": "etc/a", "T5_ENVIRONMENT": "Dev"}
	tests := []struct {
		scenario
		want Loaded
	}{
		{scenario{}, Loaded{"Production", []string{"appsettings.json"}}},
		{scenario{options: Options{Name: "app"}}, Loaded{"Production", []string{"app.yml"}}},
		{scenario{env: env}, Loaded{"Dev", []string{"etc/a", filepath.FromSlash("etc/a.Dev")}}},
		{scenario{env: env, options: Options{File: "etc/b.jsonc", Environment: "Test"}}, Loaded{"Test", []string{"etc/b.jsonc"}}},
		{
			scenario{options: Options{File: "etc/a", Environment: "Test"}, args: []string{"--config", "etc/b.jsonc", "--environment=DEV"}},
			Loaded{"DEV", []string{"etc/b.jsonc", filepath.FromSlash("etc/b.dev.jsonc")}},
		},
	}
	for _, test := range tests {
		t.Run("", func(t *testing.T) {
			test.files = all
			if got, err := test.load(t, new(settings)); err != nil || !cmp.Equal(got, test.want) {
				t.Errorf("Load = %v, %v; want %v", got, err, test.want)
			}
		})
	}
}

func TestBadInput(t *testing.T) {
	bomb := "x-0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range byte(8) {
		bomb += strings.NewReplacer("P", string('0'+i), "N", string('1'+i)).Replace("x-N: &aN [*aP, *aP, *aP, *aP, *aP, *aP, *aP, *aP]\n")
	}
	tests := map[string]scenario{
		"appsettings.json: malformed JSON: line 3, column 2":                  jsonFile("{\n \"name\": \"a\"\n \"big\": 1}"),
		"appsettings.json: malformed JSON: the file is empty":                 jsonFile(""),
		"appsettings.json: malformed JSON: it opens over":                     jsonFile(strings.Repeat("[", 1<<20)),
		"appsettings.json:1: want a section of keys, not a list":              jsonFile("[]"),
		`appsettings.json:3: MaxWorkers: cannot use "many": want a whole`:     jsonFile("{\n/* \n */ \"MaxWorkers\": \"many\"}"),
		"appsettings.json:2: NAME: already set at appsettings.json:1":         jsonFile("{\"name\": \"a\",\n\"NAME\": \"b\"}"),
		`appsettings.json:1: a\x1b[2J\n: unknown key`:                         jsonFile(`{"a\u001b[2J\n": 1}`),
		"appsettings.yaml: malformed YAML: line 2":                            yamlFile("name: a\n\tbig: 1\n"),
		"appsettings.yaml: malformed YAML: line 2: a second document":         yamlFile("name: a\n---\nname: b\n"),
		"line 1: found character that cannot start any token; indent with":    yamlFile("name: @me"),
		"a value that begins with * needs quotes":                             yamlFile("name: a\nregion: *eu"),
		`small: cannot use "1.5": want a whole number`:                        yamlFile("small: 1.5"),
		"malformed YAML: line 5: did not find expected key":                   yamlFile("# c\nname: a\nlogging:\n    format: json\n  output: none\n"),
		"line 1: the alias *a contains itself":                                yamlFile("tags: &a [*a]"),
		"expands to over":                                                     yamlFile(bomb),
		"such as cron text, needs quotes":                                     yamlFile("name: */5 * * * *"),
		"line 1: a value that begins with ! needs quotes":                     yamlFile("name: !abc def"),
		"line 1: a key must be plain text":                                    yamlFile("name: {{ name }}"),
		"appsettings.yaml: cannot read the settings: line 2 is not UTF-8":     yamlFile("big: 1\nname: Zo\xeb\n"),
		"the file is over 1 MiB":                                              yamlFile(strings.Repeat("#\n", 1<<20)),
		`appsettings.yaml:1: interval: cannot use "30": want a duration`:      yamlFile("interval: 30"),
		`interval: cannot use "99999999999d"`:                                 yamlFile("interval: 99999999999d"),
		`interval: cannot use "24:00:00"`:                                     yamlFile("interval: 24:00:00"),
		`small: cannot use "300": the number is out of range`:                 yamlFile("small: 300"),
		`big: cannot use "-1"`:                                                yamlFile("big: -1"),
		`ratio: cannot use "1,5"`:                                             yamlFile("ratio: 1,5"),
		`ratio: cannot use "NaN"`:                                             yamlFile("ratio: NaN"),
		`verbose: cannot use "maybe": want true or false`:                     yamlFile("verbose: maybe"),
		`bind: cannot use "here"`:                                             yamlFile("bind: here"),
		"name: want a single value, not a list":                               yamlFile("name: [a]"),
		"logging: want a section of keys, not a single value":                 yamlFile("logging: on"),
		"steps: want a list, not a section of keys":                           yamlFile("steps: {url: u}"),
		"steps: want a list, not a single value":                              yamlFile("steps: u"),
		"appsettings.yaml:3: tags.1: the item is empty":                       yamlFile("tags:\n- a\n-\n"),
		"appsettings.yaml:3: env.A: already set at appsettings.yaml:2":        yamlFile("env:\n  A: 1\n  A: 2\n"),
		":3: jobs.a.uri: unknown key; the keys here are url, timeout, header": yamlFile("jobs:\n  a:\n    uri: u\n"),
		"hidden: unknown key":                                                 yamlFile("hidden: x"),
		`logging.loglevel.web: cannot use "loud": want trace`:                 yamlFile("logging: {loglevel: {web: loud}}"),
		"appsettings.Production.yaml:1: big":                                  {files: files{"appsettings.Production.yaml": "big: x"}},
		"more than one settings file fits: appsettings.json, appsettings.yml": {files: files{"appsettings.json": "{}", "appsettings.yml": ""}},
		`variable T5_BIG: BIG: cannot use "x"`:                                {env: map[string]string{"T5_BIG": "x"}},
		"variable T5_LOGGING__FORMT: LOGGING.FORMT: unknown key":              {env: map[string]string{"T5_LOGGING__FORMT": "json"}},
		"variable T5_LOGING__FORMAT: LOGING: unknown key":                     {env: map[string]string{"T5_LOGING__FORMAT": "json"}},
		"TAGS.1: the list has no item 0":                                      {env: map[string]string{"T5_TAGS__1": "x"}},
		"missing.yaml: cannot read the settings":                              withArgs("--config=missing.yaml"),
		`flag --logging.format: logging.format: cannot use "xml": want one`:   withArgs("--logging.format=xml"),
		`flag --spare.args: spare.args: cannot use "{"`:                       withArgs("--spare.args={"),
		"flag --nope: nope: unknown key":                                      {args: []string{"--nope"}, options: Options{OnUnknownKey: func(error) {}}},
		"flag --name needs a value":                                           withArgs("--name", "--verbose"),
		`unexpected argument "false"`:                                         withArgs("--verbose", "false"),
	}
	for want, test := range tests {
		t.Run(strings.Map(lettersOnly, want), func(t *testing.T) {
			got := settings{Name: "default"}
			if _, err := test.load(t, &got); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("error = %v, want one with %q", err, want)
			}
			wantSettings(t, got, settings{Name: "default"})
		})
	}
}

func lettersOnly(r rune) rune {
	if r < 'A' || r > 'z' || r == '\\' {
		return ' '
	}
	return r
}

func TestAMalformedValueIsNotQuoted(t *testing.T) {
	for name, test := range map[string]scenario{
		"bad escape":    jsonFile("{\n" + `"name": "postgres://app:hunter2\q@db/shop"}`),
		"no quotes":     jsonFile("{\n" + `"name": hunter2}`),
		"no last quote": jsonFile("{\n" + `"name": "hunter2,` + "\n" + `"big": 1}`),
		"leading star":  yamlFile("big: 1\nname: *hunter2"),
	} {
		t.Run(name, func(t *testing.T) {
			_, err := test.load(t, &settings{})
			if err == nil || !strings.Contains(err.Error(), "line 2") || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("error = %v, want one with the line and without the value", err)
			}
		})
	}
}

func TestEveryMistakeIsListed(t *testing.T) {
	_, err := yamlFile("big: x\nname: fine\nsmal: 1\n").load(t, new(settings))
	if err == nil || !strings.Contains(err.Error(), ":1: big") || !strings.Contains(err.Error(), ":3: smal") {
		t.Errorf("error = %v, want both mistakes", err)
	}
}

func TestUnknownKeysCanBeWarnings(t *testing.T) {
	var warnings []error
	s := jsonFile(`{"AllowedHosts": "*", "name": "a"}`)
	s.options.OnUnknownKey = func(err error) { warnings = append(warnings, err) }
	var got settings
	if _, err := s.load(t, &got); err != nil || len(warnings) != 1 || !strings.Contains(warnings[0].Error(), "appsettings.json:1: AllowedHosts") {
		t.Errorf("Load = %v with warnings %v", err, warnings)
	}
	wantSettings(t, got, settings{Name: "a"})
}

func TestVariablesWithNoPrefix(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("T5Section__Value", "7")
	t.Setenv("T5SECTION", "something else's")
	t.Setenv("T5Other__Value", "something else's")
	var got struct{ T5Section struct{ Value int } }
	if _, err := Load(&got, Options{}); err != nil || got.T5Section.Value != 7 {
		t.Errorf("Load = %v with %+v", err, got)
	}
}

func TestHelp(t *testing.T) {
	_, err := withArgs("--help").load(t, &settings{MaxWorkers: 8, common: common{"eu"}})
	if !errors.Is(err, flag.ErrHelp) {
		t.Fatalf("error = %v", err)
	}
	text := strings.Join(strings.Fields(err.Error()), " ")
	for _, want := range []string{"--max-workers NUMBER how many at once (default 8)", "--region VALUE (default eu)", "--logging.file.max-size-mb", "T5_A__B_C"} {
		if !strings.Contains(text, want) {
			t.Errorf("the help lacks %q:\n%v", want, err)
		}
	}
}

// FuzzLoad holds that a file is either loaded or refused by name, in printable text.
func FuzzLoad(f *testing.F) {
	f.Add("steps: [&a {url: u, args: {a: 1}}, {<<: *a}]\nlogging.loglevel: info\nspare: {timeout: 1d}", false)
	f.Add(`{"tags:0": "a", "jobs": {"a": {"headers": {"b": null}}}, "retries": 1, "bind": "::1", "tags": {"1": null}}`, true)
	f.Fuzz(func(t *testing.T, text string, isJSON bool) {
		s := yamlFile(text)
		if isJSON {
			s = jsonFile(text)
		}
		if _, err := s.load(t, new(settings)); err != nil {
			for line := range strings.SplitSeq(err.Error(), "\n") {
				if !strings.HasPrefix(line, "appsettings.") || !isPrintable(strings.ReplaceAll(line, "\ufffd", "")) {
					t.Errorf("error line %q", line)
				}
			}
		}
	})
}

func TestSystemVariablesAreNoSettings(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"PATH", "USER", "REGION", "APP_USER"} {
		t.Setenv(name, name)
	}
	type settings struct{ Path, User, Region string }
	for prefix, want := range map[string]settings{"": {Path: "data", Region: "REGION"}, "APP_": {Path: "data", User: "APP_USER"}} {
		got := settings{Path: "data"}
		if _, err := Load(&got, Options{EnvPrefix: prefix}); err != nil || got != want {
			t.Errorf("with the prefix %q: got %+v and %v", prefix, got, err)
		}
	}
}
