package spec

import (
	"regexp"
	"strings"
)

// STSAudience is the audience of a token for AWS. It is also the entry for STS, in any region, in a ServiceAccount's
// certlet.io/send-to.
const STSAudience = "sts.amazonaws.com"

// SendToSTS returns the entries that certlet.io/send-to must list on a ServiceAccount before its token may be sent to AWS. They
// include each of the token's other audiences, because the token would be valid wherever such an audience is accepted.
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
	// Region is the region of the STS endpoint that Vault calls. The default is the AWS_REGION of certlet's pod, or else us-east-1. Without
	// serviceAccountRef, AWS_REGION overrides this field.
	Region string `json:"region,omitempty"`
	// ServiceAccountRef is the ServiceAccount whose token certlet uses to assume iamRoleArn. It must be in --issuer-service-accounts.
	// Without this field, certlet logs in with its pod's AWS identity, which needs --issuer-ambient-credentials and
	// --issuer-ambient-send-to.
	ServiceAccountRef *VaultTokenRequest `json:"serviceAccountRef,omitempty"`
	// IAMRoleARN is the IAM role to assume. It is required with serviceAccountRef, and has no effect without it.
	IAMRoleARN string `json:"iamRoleArn,omitempty"`
	// VaultHeaderValue is the auth method's iam_server_id_header_value. Vault uses it to reject a login that was meant for another server.
	VaultHeaderValue string `json:"vaultHeaderValue,omitempty"`
}

var headerValue = regexp.MustCompile(`^[ -~]+$`)

func (a *VaultAWS) check(path string) error {
	a.Region = strings.ToLower(a.Region)
	a.VaultHeaderValue = strings.TrimSpace(a.VaultHeaderValue)

	if err := authMount(child(path, "mountPath"), &a.MountPath, "aws"); err != nil {
		return err
	}
	if err := required(child(path, "role"), a.Role); err != nil {
		return err
	}
	if err := shapedLike(child(path, "region"), a.Region, awsRegion, "us-east-1"); err != nil {
		return err
	}
	const headerExample = "vault.example.com, on one line and in ASCII"
	if err := shapedLike(child(path, "vaultHeaderValue"), a.VaultHeaderValue, headerValue, headerExample); err != nil {
		return err
	}

	if a.ServiceAccountRef == nil {
		return nil
	}
	if a.IAMRoleARN == "" {
		return fieldError(child(path, "iamRoleArn"), "is required with serviceAccountRef; give the IAM role that trusts that ServiceAccount")
	}
	if err := shapedLike(child(path, "iamRoleArn"), a.IAMRoleARN, awsRole, "arn:aws:iam::123456789012:role/vault"); err != nil {
		return err
	}
	return a.ServiceAccountRef.check(child(path, "serviceAccountRef"))
}
