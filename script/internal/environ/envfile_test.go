package environ

import (
	"slices"
	"strings"
	"testing"
)

func TestEnvFileValues(t *testing.T) {
	for text, want := range map[string]string{
		`A="good day" # for the banner`:     "A=good day",
		`A='good day'# for the "banner"`:    "A=good day",
		`A=good day # for the banner`:       "A=good day",
		"A=1\rB=2\r":                        "A=1|B=2",
		"# note\rA=1\r\n\r\n\texport B = 2": "A=1|B=2",
		"A=1\n\ufeffB=2":                    "A=1|B=2",
		"A=\nB= # none\nC=''\nD=\"\"":       "A=|B=|C=|D=",
		`A=pa$$w0rd#1$zq9`:                  "A=pa$$w0rd#1$zq9",
		`A=#fff`:                            "A=#fff",
		`A="a # b"`:                         "A=a # b",
		`A=it's "so"`:                       `A=it's "so"`,
		`A='it\'s'`:                         "A=it's",
		`A="{\"k\":\t1}"`:                   "A={\"k\":\t1}",
		`A="one,\ntwo\r\n"`:                 "A=one,\ntwo\r\n",
		`A='CORP\tom\\x'`:                   `A=CORP\tom\\x`,
		"A=\"one\r\n#two\"\nB='x\ny'":       "A=one\n#two|B=x\ny",
		`A=C:\temp\new`:                     `A=C:\temp\new`,
		"A='C:\\temp\\'\nB='b'":             `A=C:\temp\|B=b`,
		`A="C:\Data\Jobs"`:                  `A=C:\Data\Jobs`,
		`A="C:\\temp\\new"`:                 `A=C:\temp\new`,
		"A=1\nB='${A}'\nC=\"\\$A\"":         "A=1|B=${A}|C=$A",
		`A=$2b$10$N9QO/x$PATH`:              "A=$2b$10$N9QO/x$PATH",
		`Logging:Level=a=b`:                 "Logging:Level=a=b",
		`A: b=c`:                            "A=b=c",
	} {
		if env, line, err := parseEnv(text); err != nil || strings.Join(env, "|") != want {
			t.Errorf("%q gives %q and at line %d %v, want %q", text, env, line, err, want)
		}
	}
}

func TestAmbiguousEnvLinesAreRefusedByNumber(t *testing.T) {
	for _, bad := range []string{
		`hush`, `B="hush`, `B='hush`, "B=\"hush\nC=\"x\"", "B='hush\nC='x'", `B="hush" more`, `B="{"hush": 1}"`, `B='hush'ed'`,
		`B="C:\temp\hush"`, `B="C:\temp\new"`, `B="\\hush\reports"`, `B="hush\x\n"`, `B=${A}/hush`, `B="$A/hush"`, `PATH=$PATH:/hush`,
		`B="hush\tom"`, `B="Server=hush\reports;"`, `B="Server=.\nhush"`, `B="hush\\cd"`, `B="C:\\hush\new"`,
		`B=${WEBJOBS_DATA_PATH}/hush`, `B="${hush:-80}"`, `B=$NOT_SET_HERE/hush`, `B="C:\\${hush}"`, `B=hush$A`,
		"B=`hush`", `B=“hush”`, "B=hush\uFFFD", "B=hu\x00sh", `set B=hush`,
	} {
		_, line, err := parseEnv("A=\"one\rtwo\"\r\n" + bad)
		if err == nil || line != 3 || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q gives at line %d: %v", bad, line, err)
		}
	}
}

// FuzzEnvFile checks that what is read can be written in double quotes and read again.
func FuzzEnvFile(f *testing.F) {
	for _, seed := range []string{"A=1 # x\rB='2'", "export A=\"x\\n\ny\"", "A: \\'"} {
		f.Add(seed)
	}
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "\r", `\r`)
	f.Fuzz(func(t *testing.T, text string) {
		env, _, _ := parseEnv(text)
		for _, variable := range env {
			name, value, _ := strings.Cut(variable, "=")
			again, _, err := parseEnv(name + `="` + quote.Replace(value) + `"`)
			if err == nil && !slices.Equal(again, []string{variable}) {
				t.Fatalf("%q is read again as %q", variable, again)
			}
		}
	})
}
