package issuers_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/testing/controllertest"
	"github.com/certlet/certlet/internal/trust"
)

const (
	onlyWeb   = "[{dnsNames: [web.example]}]"
	webAndAPI = "[{dnsNames: [web.example, api.example]}]"
)

// guardCorp makes the Issuer corp over a CA with a policy.
func guardCorp(s *controllertest.Story, policy string) controllertest.Foreign {
	root := s.ForeignRoot("corp", year)
	s.PutForeign("corp", root)
	s.AnnotateSecret("corp", names.PolicyAnnotation, policy)
	s.PutObject(objects.Issuer, "corp", "ca: {secretName: corp}")
	return root
}

// expectDenied asks for the Certificate api, which a policy must refuse.
func expectDenied(s *controllertest.Story, issuerRef string, parts ...string) {
	s.T.Helper()
	s.PutObject(objects.Certificate, "api", controllertest.LeafSpec("api", issuerRef))
	s.ExpectCondition(objects.Certificate, "api", append(parts, "PolicyDenied")...)
	if s.Secret("api") != nil {
		s.T.Fatal("the certificate was issued")
	}
}

func removePolicy(secret *corev1.Secret) { delete(secret.Annotations, names.PolicyAnnotation) }

func expectPolicy(s *controllertest.Story, want string) {
	s.T.Helper()
	annotations := s.Secret("corp").Annotations
	live, restored := annotations[names.PolicyAnnotation], annotations[names.RestoredPolicyAnnotation]
	if live != want || restored != "" {
		s.T.Errorf("the policy is %q, and the restored one %q", live, restored)
	}
}

func TestOnlyNoneLiftsAPolicy(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		guardCorp(s, onlyWeb)
		s.ChangeSecret("corp", removePolicy)
		s.Restart()
		expectDenied(s, fromCorp)
		s.ExpectCondition(objects.Issuer, "corp", "PolicyRemembered", "certlet.io/policy=none")

		s.AnnotateSecret("corp", names.PolicyAnnotation, "none")
		s.ExpectCondition(objects.Certificate, "api", "Ready=True")

		s.ChangeSecret("corp", removePolicy)
		s.Restart()
		s.Issue("other", fromCorp)
	})
}

func TestAConsentToReplaceIsUsedOnce(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		guardCorp(s, onlyWeb)
		web := s.Issue("web", fromCorp)
		s.PutForeign("next", s.ForeignRoot("next", year))
		s.AnnotateSecret("next", names.PolicyAnnotation, onlyWeb)
		pointAt := func(secret string) { s.PutObject(objects.Issuer, "corp", "ca: {secretName: "+secret+"}") }
		expectRefused := func() { says("corp", "Ready=False CredentialChanged", "certlet.io/replaces=corp")(s.Scene) }

		pointAt("next")
		expectRefused()
		s.AnnotateSecret("next", names.ReplacesAnnotation, "another")
		expectRefused()
		if !bytes.Equal(s.KeyPair("web").Roots(), web.Roots()) {
			s.T.Error("the new root was published without consent")
		}

		s.AnnotateSecret("next", names.ReplacesAnnotation, "another,corp")
		s.ExpectCondition(objects.Issuer, "corp", ready, "CN=next")
		if left := s.Secret("next").Annotations[names.ReplacesAnnotation]; left != "another" {
			s.T.Errorf("the annotation is now %q", left)
		}

		pointAt("corp")
		expectRefused()
		s.AnnotateSecret("corp", names.ReplacesAnnotation, "corp")
		s.ExpectCondition(objects.Issuer, "corp", ready, "CN=corp")

		// Deleting the Issuer and making it again is the same change.
		s.RemoveObject(objects.Issuer, "corp")
		s.Pass(day)
		s.Restart()
		pointAt("next")
		expectRefused()
	})
}

func TestTheSameKeyInAnotherSecretNeedsNoConsentAndKeepsItsPolicy(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		s.PutForeign("moved", guardCorp(s, onlyWeb))
		s.PutObject(objects.Issuer, "corp", "ca: {secretName: moved}")
		s.RemoveSecret("corp")
		s.Issue("web", fromCorp)
		expectDenied(s, fromCorp, "Secret/corp")
	})
}

func TestALivePolicyStandsAgainstARestoredOne(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		guardCorp(s, webAndAPI)
		backup := s.Backup()
		s.AnnotateSecret("corp", names.PolicyAnnotation, onlyWeb)

		s.Restore(backup)
		expectPolicy(s, onlyWeb)
		expectDenied(s, fromCorp)
		s.ExpectEvent("Warning RestoredPolicyDiffers corp", fmt.Sprintf("live policy: %q", onlyWeb), fmt.Sprintf("backup: %q", webAndAPI))
	})
}

// backupsWith returns a backup of one namespace after each of these policies.
func backupsWith(t *testing.T, policies ...string) (backups []string) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		guardCorp(s, policies[0])
		for _, policy := range policies {
			s.AnnotateSecret("corp", names.PolicyAnnotation, policy)
			backups = append(backups, s.Backup())
		}
	})
	return backups
}

func TestInAnEmptyNamespaceARestoredPolicyBecomesTheLiveOne(t *testing.T) {
	backups := backupsWith(t, webAndAPI, onlyWeb)
	controllertest.RunStory(t, func(s *controllertest.Story) {
		s.Restore(backups[1])
		expectPolicy(s, onlyWeb)
		s.Issue("web", fromCorp)
		expectDenied(s, fromCorp)

		// From now on it stands against an older backup, even if the annotation is lost while certlet is away.
		s.StopDaemon()
		s.ChangeSecret("corp", removePolicy)
		s.Apply(backups[0])
		s.StartDaemon()
		expectPolicy(s, onlyWeb)
		expectDenied(s, fromCorp)
	})
}

func TestACAInheritsThePolicyOfEachCAAboveIt(t *testing.T) {
	const fromLowest = "issuerRef: {name: lowest}"
	controllertest.RunStory(t, func(s *controllertest.Story) {
		// certlet has made none of these, and has no key of the one in the middle.
		root := s.ForeignRoot("root", year)
		middle := s.Certify(controllertest.CATemplate("middle", year), nil, &root)
		lowest := s.Certify(controllertest.CATemplate("lowest", year), nil, &middle)
		s.PutForeign("lowest", lowest)
		s.PutSecretData("lowest", map[string][]byte{"tls.crt": pki.EncodeCertificates(lowest.Cert, middle.Cert), "ca.crt": root.PEM()})
		s.PutObject(objects.Issuer, "lowest", "ca: {secretName: lowest}")
		s.Issue("early", fromLowest)

		// The policy comes later, and no Issuer names its Secret.
		s.PutForeign("root", root)
		s.AnnotateSecret("root", names.PolicyAnnotation, onlyWeb)
		s.Issue("web", fromLowest)
		expectDenied(s, fromLowest, "Secret/root")

		s.RemoveSecret("root")
		s.Restart()
		expectDenied(s, fromLowest, "Secret/root")
	})
}

func TestACAThatIsOnRecordForTheAPIServersClientsNeedsAPolicy(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		root := s.ForeignRoot("corp", year)
		s.PutForeign("corp", root)
		s.Apply(corp())
		createSecret(s.Scene, copyOf(trust.CA{ID: pki.ID(root.Cert), ClientCAUntil: root.Cert.NotAfter}))
		s.Pass(time.Second)
		expectDenied(s, fromCorp, "signs only Kubeconfigs")

		// This is the rule that certlet tenant add writes for the Issuer's own namespace.
		s.AnnotateSecret("corp", names.PolicyAnnotation, "[{unrestricted: true}]")
		s.Pass(time.Second)
		expectDenied(s, fromCorp, "signs only Kubeconfigs")

		s.AnnotateSecret("corp", names.PolicyAnnotation, webAndAPI)
		s.ExpectCondition(objects.Certificate, "api", "Ready=True")
	})
}
