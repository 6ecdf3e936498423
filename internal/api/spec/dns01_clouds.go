package spec

import (
	"strings"
)

// CloudDNS writes to Google Cloud DNS, with a service account's key or certlet's own Google identity.
type CloudDNS struct {
	// Project is the ID of the Google Cloud project that holds the zone.
	Project string `json:"project"`
	// ServiceAccount is a Secret with a Google service account's JSON key. Without this field, certlet uses its pod's identity.
	ServiceAccount *KeyRef `json:"serviceAccountSecretRef,omitempty"`
	// HostedZoneName is the name of the managed zone. By default certlet finds the zone by its DNS name.
	HostedZoneName string `json:"hostedZoneName,omitempty"`
}

func (c *CloudDNS) check(path string) error {
	c.ServiceAccount = unlessEmpty(c.ServiceAccount)
	if err := requiredCloudName(child(path, "project"), &c.Project); err != nil {
		return err
	}
	if err := cloudName(child(path, "hostedZoneName"), &c.HostedZoneName); err != nil {
		return err
	}
	return optionalRef(child(path, "serviceAccountSecretRef"), c.ServiceAccount)
}

// AzureDNS writes to Azure DNS, as a service principal or with certlet's own Azure identity.
type AzureDNS struct {
	// SubscriptionID is the ID of the subscription that holds the zone.
	SubscriptionID string `json:"subscriptionID"`
	// ResourceGroupName is the resource group that holds the zone.
	ResourceGroupName string `json:"resourceGroupName"`
	// HostedZoneName is the zone's DNS name. By default certlet finds the zone by its SOA record.
	HostedZoneName string `json:"hostedZoneName,omitempty"`
	// ZoneType says whether the zone is public or private. The default is AzurePublicZone. One of: AzurePublicZone, AzurePrivateZone.
	ZoneType string `json:"zoneType,omitempty"`
	// Environment is the Azure cloud. The default is AzurePublicCloud. AzureGermanCloud has closed.
	// One of: AzurePublicCloud, AzureChinaCloud, AzureGermanCloud, AzureUSGovernmentCloud.
	Environment string `json:"environment,omitempty"`
	// ClientID is the application ID of a service principal. Without this field, certlet uses its pod's identity.
	ClientID string `json:"clientID,omitempty"`
	// ClientSecret is the Secret with the service principal's password.
	ClientSecret *KeyRef `json:"clientSecretSecretRef,omitempty"`
	// TenantID is the service principal's tenant.
	TenantID string `json:"tenantID,omitempty"`
	// ManagedIdentity chooses among the identities that certlet's pod may use.
	ManagedIdentity *AzureManagedIdentity `json:"managedIdentity,omitempty"`
}

// AzureManagedIdentity names a workload identity, or a managed identity of the node.
type AzureManagedIdentity struct {
	// ClientID is the identity's client ID.
	ClientID string `json:"clientID,omitempty"`
	// ResourceID names a managed identity of the node, in place of clientID.
	ResourceID string `json:"resourceID,omitempty"`
	// TenantID is the Azure tenant of a workload identity, if it differs from the pod's tenant.
	TenantID string `json:"tenantID,omitempty"`
}

// Private reports whether the zone is in Azure Private DNS.
func (a *AzureDNS) Private() bool { return a.ZoneType == "AzurePrivateZone" }

func (a *AzureDNS) check(path string) error {
	a.ClientSecret = unlessEmpty(a.ClientSecret)
	if err := requiredCloudName(child(path, "subscriptionID"), &a.SubscriptionID); err != nil {
		return err
	}
	if err := requiredCloudName(child(path, "resourceGroupName"), &a.ResourceGroupName); err != nil {
		return err
	}
	if err := cloudName(child(path, "hostedZoneName"), &a.HostedZoneName); err != nil {
		return err
	}
	if err := cloudName(child(path, "clientID"), &a.ClientID); err != nil {
		return err
	}
	if err := cloudName(child(path, "tenantID"), &a.TenantID); err != nil {
		return err
	}
	if err := optionalRef(child(path, "clientSecretSecretRef"), a.ClientSecret); err != nil {
		return err
	}
	if err := oneOf(child(path, "zoneType"), &a.ZoneType, "AzurePublicZone", "AzurePrivateZone"); err != nil {
		return err
	}
	environments := []string{"AzurePublicCloud", "AzureChinaCloud", "AzureGermanCloud", "AzureUSGovernmentCloud"}
	if err := oneOf(child(path, "environment"), &a.Environment, environments...); err != nil {
		return err
	}

	principalFields := count(a.ClientID != "", a.ClientSecret != nil, a.TenantID != "")
	switch {
	case principalFields > 0 && a.ManagedIdentity != nil:
		return fieldError(child(path, "managedIdentity"),
			"cannot be combined with clientID, clientSecretSecretRef and tenantID; remove it, or them")
	case principalFields > 0 && principalFields < 3:
		return fieldError(path, "give all of clientID, clientSecretSecretRef and tenantID, or none")
	case a.ManagedIdentity != nil:
		return a.ManagedIdentity.check(child(path, "managedIdentity"))
	}
	return nil
}

func (m *AzureManagedIdentity) check(path string) error {
	if err := cloudName(child(path, "clientID"), &m.ClientID); err != nil {
		return err
	}
	if err := cloudName(child(path, "resourceID"), &m.ResourceID); err != nil {
		return err
	}
	if err := cloudName(child(path, "tenantID"), &m.TenantID); err != nil {
		return err
	}

	switch {
	case m.ClientID != "" && m.ResourceID != "":
		return fieldError(path, "give only one of clientID and resourceID")
	case m.TenantID != "" && m.ClientID == "":
		return fieldError(child(path, "clientID"), "is required with tenantID")
	}
	return nil
}

// DigitalOcean writes to a domain of a DigitalOcean account.
type DigitalOcean struct {
	// Token is the Secret with an API token that may read and change the account's domains.
	Token KeyRef `json:"tokenSecretRef"`
}

// cloudName trims and checks a name that becomes part of a URL. Escaping makes any name safe there, except a name that is only
// dots. Whether the name is otherwise valid is left to the cloud's API.
func cloudName(path string, name *string) error {
	*name = strings.TrimSpace(*name)
	switch {
	case len(*name) > maxShaped:
		return fieldError(path, "is longer than the limit of %d characters", maxShaped)
	case *name != "" && strings.Trim(*name, ".") == "":
		return fieldError(path, "%q is not a name; write it as the cloud's console shows it", truncate(*name))
	}
	return nil
}

func requiredCloudName(path string, name *string) error {
	if err := cloudName(path, name); err != nil {
		return err
	}
	return required(path, *name)
}
