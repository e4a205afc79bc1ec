package azurequeue

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// The emulator's account, which Microsoft publishes.
const (
	emulatorAccount = "devstoreaccount1"
	emulatorKey     = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="
)

// An account is a parsed connection string.
type account struct {
	endpoint  string // of the queue service, with no query and no last slash
	name, key string
	sas       string // a query
}

const (
	keyProtocol = "DefaultEndpointsProtocol"
	keyName     = "AccountName"
	keyKey      = "AccountKey"
	keySuffix   = "EndpointSuffix"
	keyEndpoint = "QueueEndpoint"
	keySAS      = "SharedAccessSignature"
	keyEmulator = "UseDevelopmentStorage"
	keyProxy    = "DevelopmentStorageProxyUri"
)

var (
	usedKeys = []string{keyProtocol, keyName, keyKey, keySuffix, keyEndpoint, keySAS, keyEmulator, keyProxy}
	// These are the addresses of other services, and of a read-only replica.
	ignoredKey   = regexp.MustCompile(`(?i)^((Blob|Table|File)(Secondary)?|QueueSecondary)Endpoint$`)
	settingName  = regexp.MustCompile(`^[\w:.-]+$`)
	otherService = regexp.MustCompile(`\.(blob|dfs|file|table)\.core\.`)
	accountName  = regexp.MustCompile(`^[a-z0-9]{3,24}$`)
	// An endpoint is shown, so it must not have swallowed a secret for want of a semicolon.
	endpointShape = regexp.MustCompile(`^https?://([\w.-]+|\[[0-9a-f:.]+\])(:\d{1,5})?(/[\w.~-]+)*$`)
)

// parseConnection reads a connection string or a URL. Any part may be a secret,
// so its errors quote none; they continue "the connection string".
func parseConnection(text string) (a account, err error) {
	parts, err := splitConnection(text)
	if err != nil {
		return a, err
	}
	if _, given := parts[keyEmulator]; given {
		return emulator(parts)
	}
	a = account{name: parts[keyName], key: parts[keyKey]}
	endpoint, query, _ := strings.Cut(parts[keyEndpoint], "?")
	protocol := strings.ToLower(cmp.Or(parts[keyProtocol], "https"))
	a.sas = strings.TrimPrefix(cmp.Or(parts[keySAS], query), "?")
	_, badKey := base64.StdEncoding.DecodeString(a.key)
	switch {
	case parts[keyProxy] != "":
		return a, errors.New("has DevelopmentStorageProxyUri without UseDevelopmentStorage=true")
	case protocol != "https" && protocol != "http":
		return a, errors.New("has a DefaultEndpointsProtocol that is neither https nor http")
	case a.name == "" && endpoint == "":
		return a, errors.New("needs AccountName or QueueEndpoint")
	case a.name != "" && !accountName.MatchString(a.name):
		return a, errors.New("has an AccountName that is not 3 to 24 lower-case letters and digits")
	case a.key != "" && a.name == "":
		return a, errors.New("has AccountKey without AccountName")
	case badKey != nil:
		return a, errors.New("has an AccountKey that is not base64; is it cut short?")
	case a.key != "" && a.sas != "", query != "" && parts[keySAS] != "":
		return a, errors.New("has more than one key or shared access signature")
	case a.sas != "" && !isSignature(a.sas):
		return a, errors.New("has a shared access signature that is not a URL's query with sig= in it")
	case otherService.MatchString(strings.ToLower(endpoint)):
		return a, errors.New("has the address of another storage service; a queue's is like https://NAME.queue.core.windows.net")
	case endpoint == "":
		a.endpoint, err = cleanEndpoint(keySuffix, protocol+"://"+a.name+".queue."+cmp.Or(parts[keySuffix], "core.windows.net"))
	default:
		a.endpoint, err = cleanEndpoint(keyEndpoint, endpoint)
	}
	return a, err
}

func splitConnection(text string) (map[string]string, error) {
	text = strings.TrimSpace(text)
	switch lower := strings.ToLower(text); {
	case strings.HasPrefix(lower, "https://"), strings.HasPrefix(lower, "http://"):
		text = keyEndpoint + "=" + text
	case strings.HasPrefix(text, `"`), strings.HasPrefix(text, "'"):
		return nil, errors.New("begins with a quote; remove the quotes")
	case strings.Contains(text, "${"), strings.HasPrefix(text, "%"), strings.HasPrefix(text, "@"):
		return nil, errors.New("refers to a variable or a vault, which is not looked up; give the string itself")
	case settingName.MatchString(text):
		return nil, errors.New("is only a name; give the string itself")
	case strings.Contains(lower, "sb://"):
		return nil, errors.New("is for Service Bus or Event Hubs, not for a storage account")
	}
	parts := map[string]string{}
	for i, part := range strings.Split(text, ";") {
		name, value, hasValue := strings.Cut(part, "=")
		name = strings.TrimSpace(name)
		if name == "" && !hasValue || ignoredKey.MatchString(name) {
			continue
		}
		known := slices.IndexFunc(usedKeys, func(key string) bool { return strings.EqualFold(key, name) })
		if known < 0 || !hasValue {
			return nil, fmt.Errorf("has a part, number %d, that is not NAME=value with one of these names: %s", i+1, strings.Join(usedKeys, ", "))
		}
		name, value = usedKeys[known], strings.TrimSpace(value)
		switch {
		case parts[name] != "":
			return nil, fmt.Errorf("has %s twice", name)
		case value == "":
			return nil, fmt.Errorf("has an empty %s", name)
		case strings.ContainsFunc(value, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }):
			return nil, fmt.Errorf("has a space or an invisible character in %s; is a semicolon missing?", name)
		}
		parts[name] = value
	}
	return parts, nil
}

func emulator(parts map[string]string) (account, error) {
	if !strings.EqualFold(parts[keyEmulator], "true") {
		return account{}, errors.New("has a UseDevelopmentStorage that is not true; leave it out")
	}
	for _, name := range usedKeys {
		if name != keyEmulator && name != keyProxy && parts[name] != "" {
			return account{}, fmt.Errorf("has both UseDevelopmentStorage and %s", name)
		}
	}
	endpoint, err := cleanEndpoint(keyProxy, cmp.Or(parts[keyProxy], "http://127.0.0.1"))
	proxy, malformed := url.Parse(endpoint)
	if err != nil || malformed != nil {
		return account{}, badEndpoint(keyProxy)
	}
	if proxy.Port() == "" {
		proxy.Host += ":10001"
	}
	return account{endpoint: proxy.Scheme + "://" + proxy.Host + "/" + emulatorAccount, name: emulatorAccount, key: emulatorKey}, nil
}

func isSignature(query string) bool {
	values, err := url.ParseQuery(query)
	return err == nil && values.Get("sig") != "" && !strings.ContainsAny(query, "#?")
}

func cleanEndpoint(key, text string) (string, error) {
	u, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil {
		return "", badEndpoint(key)
	}
	u.Host = strings.ToLower(u.Host)
	if !endpointShape.MatchString(u.String()) {
		return "", badEndpoint(key)
	}
	return u.String(), nil
}

func badEndpoint(key string) error {
	return fmt.Errorf("does not give an address like https://NAME.queue.core.windows.net; see its %s", key)
}
