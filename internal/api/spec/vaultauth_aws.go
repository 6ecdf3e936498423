package spec

import (
	"cmp"
	"regexp"
	"strings"
)

// STSAudience is that of a token for AWS. It is also how a ServiceAccount lists STS, whatever the region.
const STSAudience = "sts.amazonaws.com"

// SendToSTS is what a ServiceAccount must list for its token to go to AWS. That has each other audience
// too, since the token would be good wherever that is accepted.
func SendToSTS(audiences []string) []string {
	entries := []string{STSAudience}
	for _, audience := range audiences {
		if audience != STSAudience {
			entries = append(entries, "audience:"+audience)
		}
	}
	return entries
}

// VaultAWS logs in as an IAM role.
type VaultAWS struct {
	// MountPath is where the auth method is mounted. The default is aws.
	MountPath string `json:"mountPath,omitempty"`
	// Role is the role in Vault to log in as.
	Role string `json:"role"`
	// Region is that of the STS endpoint that Vault asks. The default is the AWS_REGION of certlet's pod, or else us-east-1.
	// Without serviceAccountRef, AWS_REGION overrides it.
	Region string `json:"region,omitempty"`
	// ServiceAccountRef is the ServiceAccount whose token assumes iamRoleArn. It must be in --issuer-service-accounts.
	// Without it, certlet logs in as its own pod, which takes --issuer-ambient-credentials and --issuer-ambient-send-to.
	ServiceAccountRef *VaultTokenRequest `json:"serviceAccountRef,omitempty"`
	// IAMRoleARN is the IAM role to assume. It is required with serviceAccountRef, and has no effect without it.
	IAMRoleARN string `json:"iamRoleArn,omitempty"`
	// VaultHeaderValue is the auth method's iam_server_id_header_value, which keeps a login for another server from working there.
	VaultHeaderValue string `json:"vaultHeaderValue,omitempty"`
}

var headerValue = regexp.MustCompile(`^[ -~]+$`)

func (a *VaultAWS) check(path string) error {
	a.Region, a.VaultHeaderValue = strings.ToLower(a.Region), strings.TrimSpace(a.VaultHeaderValue)
	err := cmp.Or(
		authMount(child(path, "mountPath"), &a.MountPath, "aws"),
		required(child(path, "role"), a.Role),
		shapedLike(child(path, "region"), a.Region, awsRegion, "us-east-1"),
		shapedLike(child(path, "vaultHeaderValue"), a.VaultHeaderValue, headerValue, "vault.example.com, on one line and in ASCII"))
	switch {
	case err != nil || a.ServiceAccountRef == nil:
		return err
	case a.IAMRoleARN == "":
		return fieldError(child(path, "iamRoleArn"), "is required with serviceAccountRef; give the IAM role that trusts that ServiceAccount")
	}
	return cmp.Or(
		shapedLike(child(path, "iamRoleArn"), a.IAMRoleARN, awsRole, "arn:aws:iam::123456789012:role/vault"),
		a.ServiceAccountRef.check(child(path, "serviceAccountRef")))
}
