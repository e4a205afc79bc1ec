package azurequeue

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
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
			value = cmp.Or(s[key], value) // The other spelling wins.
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
		data, _, _ = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data) // It replaces what it cannot read.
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
	_ = json.Unmarshal(value, &members) // A value that is no object has no members.
	for name, member := range members {
		s.add(strings.TrimPrefix(key+":"+strings.ToLower(name), ":"), member)
	}
}

// useIdentity sets the connection, and the credential unless there is one, from the
// settings of an identity-based connection. It makes no request.
func (c *Config) useIdentity(s appSettings) (err error) {
	switch name, address := s.get("accountName"), cmp.Or(s.get("queueServiceUri"), s.get("serviceUri")); {
	case name != "" && !accountName.MatchString(name):
		return errors.New("the connection's accountName is not 3 to 24 lower-case letters and digits")
	case name != "":
		c.Connection = keyName + "=" + name
	case address == "":
		return errors.New("the connection's settings have neither accountName nor queueServiceUri")
	case !strings.HasPrefix(strings.ToLower(address), "https://") || strings.ContainsAny(address, ";?"):
		return errors.New("the connection's queueServiceUri is not an address like https://NAME.queue.core.windows.net")
	default:
		c.Connection = address
	}
	if c.Credential != nil {
		return nil
	}
	var options azcore.ClientOptions
	if c.Transport != nil {
		options.Transport = &http.Client{Transport: c.Transport}
	}
	credential, err := newCredential(s, options)
	if err != nil {
		return fmt.Errorf("the connection's identity: %w", err)
	}
	c.Credential = signIn{credential}
	return nil
}

// newCredential chooses in the order of the .NET SDK.
func newCredential(s appSettings, options azcore.ClientOptions) (azcore.TokenCredential, error) {
	tenant, client, secret := s.get("tenantId"), s.get("clientId"), s.get("clientSecret")
	var managed []azidentity.ManagedIDKind
	if id := cmp.Or(s.get("managedIdentityClientId"), client); id != "" {
		managed = append(managed, azidentity.ClientID(id))
	}
	if id := s.get("managedIdentityResourceId"); id != "" {
		managed = append(managed, azidentity.ResourceID(id))
	}
	if id := s.get("managedIdentityObjectId"); id != "" {
		managed = append(managed, azidentity.ObjectID(id))
	}
	switch sort := strings.ToLower(s.get("credential")); {
	case sort == "workloadidentity":
		return azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
			ClientOptions: options, TenantID: tenant, ClientID: client, TokenFilePath: s.get("tokenFilePath"),
		})
	case sort == "managedidentity":
	case sort != "" && secret == "":
		return nil, errors.New("its credential must be managedidentity or workloadidentity, or be left out")
	case secret != "" && (tenant == "" || client == ""):
		return nil, errors.New("its clientSecret needs tenantId and clientId")
	case secret != "":
		return azidentity.NewClientSecretCredential(tenant, client, secret, &azidentity.ClientSecretCredentialOptions{ClientOptions: options})
	case s.get("clientCertificate") != "":
		return nil, errors.New("its clientCertificate names one in a Windows store, which is not read; set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_CERTIFICATE_PATH instead")
	case len(managed) == 0:
		return azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{ClientOptions: options, TenantID: tenant})
	}
	if len(managed) > 1 {
		return nil, errors.New("it may have only one of clientId, managedIdentityResourceId and managedIdentityObjectId")
	}
	return azidentity.NewManagedIdentityCredential(&azidentity.ManagedIdentityCredentialOptions{ClientOptions: options, ID: cmp.Or(managed...)})
}

// A signIn is a credential whose errors are one line that says what failed.
type signIn struct{ azcore.TokenCredential }

func (s signIn) GetToken(ctx context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token, err := s.TokenCredential.GetToken(ctx, options)
	if err != nil {
		words := strings.Fields(strings.ReplaceAll(err.Error(), "----", ""))
		err = fmt.Errorf("signing in to Microsoft Entra failed: %.800s", strings.Join(words, " "))
	}
	return token, err
}
