package azurequeue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
)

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
