package dnsapi

import (
	"crypto/rand"
	"net/http"
	"strings"
)

func (a *AzureDNS) describeTenant(w http.ResponseWriter, r *http.Request) {
	if r.PathValue("tenant") != a.TenantID {
		entraFail(w, http.StatusBadRequest, "invalid_tenant", "AADSTS90002: Tenant '"+r.PathValue("tenant")+"' not found.")
		return
	}
	base := "https://" + r.Host + "/" + a.TenantID
	writeJSON(w, http.StatusOK, map[string]string{
		"issuer": base + "/v2.0", "authorization_endpoint": base + "/oauth2/v2.0/authorize", "token_endpoint": base + "/oauth2/v2.0/token",
	})
}

// logIn is the client credentials grant, with a secret or a federated token.
func (a *AzureDNS) logIn(w http.ResponseWriter, r *http.Request) {
	federated := r.PostFormValue("client_assertion_type") == "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
	switch {
	case r.PostFormValue("grant_type") != "client_credentials":
		entraFail(w, http.StatusBadRequest, "unsupported_grant_type", "AADSTS70003: The grant type is not supported.")
	case r.PostFormValue("client_id") != a.ClientID:
		entraFail(w, http.StatusBadRequest, "unauthorized_client", "AADSTS700016: The application was not found in the directory.")
	case federated && r.PostFormValue("client_assertion") != a.FederatedToken:
		entraFail(w, http.StatusUnauthorized, "invalid_client", "AADSTS700213: No matching federated identity record found.")
	case !federated && r.PostFormValue("client_secret") != a.ClientSecret:
		entraFail(w, http.StatusUnauthorized, "invalid_client", "AADSTS7000215: Invalid client secret provided.")
	case !strings.HasPrefix(r.PostFormValue("scope"), "https://"+a.resourceManager+"/.default"):
		entraFail(w, http.StatusBadRequest, "invalid_resource", "AADSTS500011: The resource principal was not found in the tenant.")
	default:
		a.grant(w, "eyJ")
	}
}

// Metadata returns the instance metadata service of a node that has the identity ClientID, or ResourceID.
func (a *AzureDNS) Metadata() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch query := r.URL.Query(); {
		case r.URL.Path != "/metadata/identity/oauth2/token" || r.Header.Get("Metadata") != "true":
			oauthFail(w, http.StatusBadRequest, "invalid_request", "Required metadata header not specified")
		case query.Get("resource") != "https://"+a.resourceManager:
			oauthFail(w, http.StatusBadRequest, "invalid_resource", "AADSTS500011: The resource principal was not found in the tenant.")
		case query.Get("client_id") != a.ClientID && query.Get("msi_res_id") != a.ResourceID:
			oauthFail(w, http.StatusBadRequest, "invalid_request", "Identity not found")
		default:
			a.grant(w, "eyJ")
		}
	})
}

func entraFail(w http.ResponseWriter, status int, code, description string) {
	oauthFail(w, status, code, description+" Trace ID: "+rand.Text()+" Correlation ID: "+rand.Text())
}
