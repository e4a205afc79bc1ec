package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"reflect"

	"github.com/go-viper/mapstructure/v2"
)

// Options says where settings come from. With the zero value they come from an
// appsettings file in the current folder, if there is one, and from environment
// variables with no prefix.
type Options struct {
	// File is the settings file, which must exist. It is JSON if its name ends
	// in .json or .jsonc, and otherwise YAML. The flag --config overrides it,
	// and the variable CONFIG after a non-empty EnvPrefix stands in for it.
	File string

	// Name is the file to look for, with .json, .yaml or .yml added, when no
	// file is given. It need not exist. The default is "appsettings".
	Name string

	// Environment chooses the overlay, such as appsettings.Staging.json beside
	// appsettings.json. The flag --environment overrides it, and the variable
	// ENVIRONMENT after EnvPrefix stands in for it. The default is "Production".
	Environment string

	// EnvPrefix, such as "APP_", begins the variables to read. In the rest of a
	// name, two underscores separate levels: APP_LOGGING__FORMAT. With no
	// prefix, all are read but the system's own, such as PATH and USER.
	EnvPrefix string

	// Args holds flags such as --logging.format=json, usually os.Args[1:].
	Args []string

	// OnUnknownKey is told of each key, in a file or a variable, that matches no
	// field. If it is nil, such a key is an error. An unknown flag always is.
	OnUnknownKey func(error)
}

// Loaded says what [Load] read.
type Loaded struct {
	Environment string
	Files       []string // in the order applied
}

// Load applies the settings to the struct that settings points to, whose values
// are the defaults. Its error lists every mistake found, each with its key and
// its file and line, variable or flag; the struct is then unchanged.
//
// If Args asks for help, the error matches flag.ErrHelp and its text describes
// the settings.
func Load[T any](settings *T, options Options) (Loaded, error) {
	root := reflect.TypeFor[T]()
	if root.Kind() != reflect.Struct || settings == nil {
		panic(fmt.Sprintf("config: Load needs a non-nil pointer to a struct, not %T", settings))
	}
	flags, err := parseFlags(options.Args, root)
	if err != nil {
		return Loaded{}, err
	}
	if flags.help {
		return Loaded{}, helpError(usage(reflect.ValueOf(*settings), options))
	}

	file := cmp.Or(flags.file, options.File)
	if options.EnvPrefix != "" {
		file = cmp.Or(file, os.Getenv(options.EnvPrefix+"CONFIG"))
	}
	loaded := Loaded{
		Environment: cmp.Or(flags.environment, options.Environment, os.Getenv(options.EnvPrefix+"ENVIRONMENT"), "Production"),
	}
	if loaded.Files, err = findFiles(file, options.name(), loaded.Environment); err != nil {
		return Loaded{}, err
	}

	var layers []*node
	for _, path := range loaded.Files {
		layer, err := readFile(path)
		if err != nil {
			return Loaded{}, err
		}
		layers = append(layers, layer)
	}
	layers = append(layers, environmentLayers(options.EnvPrefix, root)...)
	layers = append(layers, flags.layers...)

	var merged any = tree{}
	check := checker{onUnknownKey: options.OnUnknownKey}
	for _, layer := range layers {
		merged = overlay(merged, check.value(layer, root, "", merged))
	}
	decoder, err := mapstructure.NewDecoder(&mapstructure.DecoderConfig{
		Result: settings, TagName: nameTag, Squash: true, DecodeHook: mapstructure.DecodeHookFuncValue(decode),
	})
	if err := cmp.Or(errors.Join(check.errs...), err); err != nil {
		return Loaded{}, err
	}
	return loaded, decoder.Decode(merged)
}

func (o Options) name() string { return cmp.Or(o.Name, "appsettings") }

// decode converts the checked text of a setting as it is stored in its field.
func decode(from, to reflect.Value) (any, error) {
	if to.Kind() == reflect.Slice && to.CanSet() {
		to.SetZero() // Otherwise the new items would be merged into the default ones.
	}
	if text, ok := reflect.TypeAssert[string](from); ok && isScalar(to.Type()) {
		value, err := parseScalar(text, to.Type())
		if err != nil {
			return nil, err
		}
		return value.Interface(), nil
	}
	return from.Interface(), nil
}
