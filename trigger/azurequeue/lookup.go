package azurequeue

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/errand/errand/host/config"
)

const defaultConnection = "AzureWebJobsStorage"

// ErrNoConnection means that a [Config] has no connection, and none was found for it.
var ErrNoConnection = errors.New("there is no connection: give one, or set AzureWebJobsStorage or AzureWebJobsStorage__accountName in the environment or in appsettings.json")

// appSettings are a .NET program's settings. Keys are in lower case, with a colon between levels.
type appSettings map[string]string

// findConnection looks a name up as the WebJobs SDK does. It returns a connection
// string, or else the settings of an identity, which are those below the name.
func findConnection(name string) (text string, identity appSettings, err error) {
	keys := []string{"ConnectionStrings:AzureWebJobs" + name, "AzureWebJobs" + name, "ConnectionStrings:" + name, name}
	variables := environmentSettings()
	for _, key := range keys {
		if text := variables.get(key); text != "" {
			return text, nil, nil
		}
	}
	all, err := fileSettings()
	if err != nil {
		return "", nil, fmt.Errorf("looking for the connection: %w", err)
	}
	maps.Copy(all, variables)
	for _, key := range keys {
		if text := all.get(key); text != "" {
			return text, nil, nil
		}
		if identity := all.below(key); len(identity) > 0 {
			return "", identity, nil
		}
	}
	if name == defaultConnection {
		return "", nil, ErrNoConnection
	}
	// It is not quoted, since it may be a part of a key.
	return "", nil, errors.New("the connection is only a name, which no variable and no setting in appsettings.json has")
}

func (s appSettings) get(key string) string { return s[strings.ToLower(key)] }

func (s appSettings) below(key string) appSettings {
	section := appSettings{}
	for name, value := range s {
		if rest, ok := strings.CutPrefix(name, strings.ToLower(key)+":"); ok && value != "" {
			section[rest] = value
		}
	}
	return section
}

func environmentSettings() appSettings {
	s := appSettings{}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		key := strings.ReplaceAll(strings.ToLower(name), "__", ":")
		if rest, ok := strings.CutPrefix(key, "customconnstr_"); ok {
			key = "connectionstrings:" + rest
			value = cmp.Or(s[key], value) // the other spelling wins
		}
		if value != "" {
			s[key] = value
		}
	}
	return s
}

// fileSettings reads appsettings.json and its overlay. Package config finds them
// and words their mistakes, but has no type for a key that may be a text or a section.
func fileSettings() (appSettings, error) {
	loaded, err := config.Load(new(struct{}), config.Options{Environment: os.Getenv("DOTNET_ENVIRONMENT"), OnUnknownKey: func(error) {}})
	if err != nil {
		return nil, err
	}
	s := appSettings{}
	for _, file := range loaded.Files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		data, _, _ = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data) // it replaces what it cannot read
		if data, err = hujson.Standardize(append(data, '\n')); err != nil {
			return nil, fmt.Errorf("%s is not JSON", file)
		}
		s.add("", data)
	}
	return s, nil
}

// add takes the texts of a JSON value, which are all that a connection has.
func (s appSettings) add(key string, value json.RawMessage) {
	var text string
	if json.Unmarshal(value, &text) == nil {
		s[key] = text
	}
	var members map[string]json.RawMessage
	_ = json.Unmarshal(value, &members) // any other value has none
	for name, member := range members {
		s.add(strings.TrimPrefix(key+":"+strings.ToLower(name), ":"), member)
	}
}
