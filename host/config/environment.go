package config

import (
	"cmp"
	"os"
	"reflect"
	"slices"
	"strings"
)

// systemVariables are set by shells, logins and containers, never for one program.
var systemVariables = strings.Fields(`
	DISPLAY EDITOR HOME HOSTNAME LANG LANGUAGE LOGNAME MAIL OLDPWD PAGER PATH PWD SHELL SHLVL TERM TMPDIR USER
	APPDATA COMPUTERNAME HOMEPATH OS PROMPT PUBLIC SESSIONNAME TEMP TMP USERDOMAIN USERNAME USERPROFILE`)

// environmentLayers returns a layer for each variable that is meant as a setting.
func environmentLayers(prefix string, root reflect.Type) []*node {
	type variable struct {
		path  []string
		value *node
	}
	var variables []variable
	for _, entry := range os.Environ() {
		name, text, _ := strings.Cut(entry, "=")
		// Compose and CI templates pass a variable that is not set as an empty one.
		if text == "" || len(name) <= len(prefix) || !strings.EqualFold(name[:len(prefix)], prefix) {
			continue
		}
		path := strings.Split(name[len(prefix):], "__")
		// The environment is shared: Kubernetes sets APP_PORT for a service named
		// app, and a shell may export LOGGING. Only a name that is plainly aimed
		// at these settings can be wrong.
		switch t := typeAt(root, path[:1]); {
		case t == nil && (prefix == "" || len(path) == 1):
			continue
		case prefix == "" && slices.Contains(systemVariables, strings.ToUpper(name)):
			continue
		case prefix == "" && len(path) == 1 && t.Kind() == reflect.Struct && !isScalar(t):
			continue
		}
		where := origin{fromVariable, "variable " + printable(name)}
		variables = append(variables, variable{path, &node{kind: scalar, text: text, origin: where}})
	}

	// A list comes before its items, and item 2 before item 10.
	slices.SortFunc(variables, func(a, b variable) int {
		return slices.CompareFunc(a.path, b.path, func(a, b string) int {
			a, b = fold(a), fold(b)
			return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
		})
	})
	layers := make([]*node, len(variables))
	for i, v := range variables {
		layers[i] = nest(v.path, v.value)
	}
	return layers
}
