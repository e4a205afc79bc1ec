package testserver

import (
	"os"
	"strings"
)

// UnsetAzureVariables hides the machine's Azure settings until the test's end. They
// could otherwise have a test sign in as the machine, or reach a real account.
func UnsetAzureVariables(t interface{ Setenv(name, value string) }) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.Contains(strings.ToUpper(name), "AZURE") {
			t.Setenv(name, "") // This restores the variable at the test's end.
			_ = os.Unsetenv(name)
		}
	}
}
