package config

import (
	"flag"
	"fmt"
	"reflect"
	"strings"
	"text/tabwriter"
)

type flags struct {
	file, environment string
	help              bool
	layers            []*node
}

// parseFlags is not left to package flag, which must be told every name first:
// here a name may run through the keys of a map or the items of a list.
func parseFlags(args []string, root reflect.Type) (flags, error) {
	var parsed flags
	lists := map[string]*node{}
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		name, text, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if !strings.HasPrefix(arg, "-") || name == "" {
			return flags{}, fmt.Errorf("unexpected argument %q; write a setting as --key=value", arg)
		}
		if name == "h" || name == "help" {
			return flags{help: true}, nil
		}

		path := splitKey(name)
		where := origin{fromFlag, "flag --" + printable(name)}
		t := typeAt(root, path)
		switch {
		case hasValue:
		case t != nil && t.Kind() == reflect.Bool:
			text = "true"
		case len(args) > 0 && !strings.HasPrefix(args[0], "--"):
			text, args = args[0], args[1:]
		case t != nil || name == "config" || name == "environment":
			return flags{}, fmt.Errorf("%s needs a value", where.where)
		}

		switch name {
		case "config":
			parsed.file = text
		case "environment":
			parsed.environment = text
		}
		if t == nil && (name == "config" || name == "environment") {
			continue
		}
		value := &node{kind: scalar, text: text, origin: where}
		if t != nil && t.Kind() == reflect.Slice && !isScalar(t) {
			id := fold(strings.Join(path, ":"))
			if first, ok := lists[id]; ok {
				first.text += "," + text
				continue
			}
			lists[id] = value
		}
		parsed.layers = append(parsed.layers, nest(path, value))
	}
	return parsed, nil
}

type helpError string

func (e helpError) Error() string      { return string(e) }
func (helpError) Is(target error) bool { return target == flag.ErrHelp }

func usage(defaults reflect.Value, options Options) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "Flags:")
	fmt.Fprintf(table, "  --config FILE\tsettings file, in place of %s.json or .yaml\n", options.name())
	fmt.Fprintln(table, "  --environment NAME\twhich overlay of that file to apply")
	describe(table, defaults, "")
	_ = table.Flush() // Writing to a strings.Builder cannot fail.
	fmt.Fprintf(&text, "\nA flag --a.b-c is also a key in the file and the variable %sA__B_C.", options.EnvPrefix)
	return text.String()
}

func describe(table *tabwriter.Writer, defaults reflect.Value, path string) {
	for _, f := range fields(defaults.Type()) {
		name, value, t := join(path, f.label()), defaults.FieldByIndex(f.Index), indirect(f.Type)
		if f.Type.Kind() == reflect.Struct && !isScalar(t) {
			describe(table, value, name)
			continue
		}
		help := f.Tag.Get("help")
		if !value.IsZero() && isScalar(t) && t != rawJSONType {
			help = strings.TrimSpace(fmt.Sprintf("%s (default %v)", help, reflect.Indirect(value)))
		}
		fmt.Fprintf(table, "  --%s%s\t%s\n", name, placeholder(t), help)
	}
}

func placeholder(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case t == durationType:
		return " DURATION"
	case t == levelsType:
		return "[.SERVICE] LEVEL"
	case t.Kind() == reflect.Bool:
		return ""
	case t.PkgPath() == "" && (zero.CanInt() || zero.CanUint() || zero.CanFloat()):
		return " NUMBER"
	case isScalar(t):
		return " VALUE"
	case t.Kind() == reflect.Slice && isScalar(indirect(t.Elem())):
		return " A,B,..."
	case t.Kind() == reflect.Slice:
		return ".INDEX.KEY VALUE"
	}
	return ".KEY VALUE"
}
