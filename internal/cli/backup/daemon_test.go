package backup_test

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/testing/controllertest"
)

const year = 365 * 24 * time.Hour

// signWithCorp has an Issuer sign a leaf with a CA that the user supplies.
func signWithCorp(s *controllertest.Story) {
	s.PutForeign("corp", s.ForeignRoot("corp", year))
	s.PutObject(objects.Issuer, "corp", "ca: {secretName: corp}")
	s.Issue("web", "issuerRef: {name: corp}")
}

// takeBackup returns the metadata of each manifest, by its name.
func takeBackup(s *controllertest.Story) map[string]metav1.ObjectMeta {
	all := map[string]metav1.ObjectMeta{}
	for text := range strings.SplitSeq(s.Backup(), "\n---\n") {
		var manifest metav1.PartialObjectMetadata
		s.Must(yaml.Unmarshal([]byte(text), &manifest))
		all[manifest.Name] = manifest.ObjectMeta
	}
	return all
}

func TestABackupHoldsNothingThatWouldSetTrustBack(t *testing.T) {
	const policy = "[{dnsNames: [web.example]}]"
	controllertest.RunStory(t, func(s *controllertest.Story) {
		signWithCorp(s)
		s.AnnotateSecret("corp", names.PolicyAnnotation, policy)
		s.AnnotateSecret("corp", names.ReplacesAnnotation, "another")
		s.Succeeds("revoke", "web")
		s.Issue("builtin")
		s.StopDaemon()
		s.AnnotateSecret(records.BuiltinCA, names.RequestAnnotation, names.RequestDropPrevious)

		backup := takeBackup(s)
		var copied []string
		for name, manifest := range backup {
			if records.Reserved(name) && name != records.BuiltinCA && !records.Copy.Matches(name) {
				s.T.Errorf("a restore would overwrite %s", name)
			}
			copied = append(copied, manifest.Annotations[names.CopyOfAnnotation])
		}
		s.ExpectText(strings.Join(copied, " "),
			"certlet-key.", "certlet-guard.secret.corp", "certlet-binding.issuer.corp", "certlet-leaked.", "certlet-crl.", "certlet-issuer.corp")

		if got := backup["corp"].Annotations; !maps.Equal(got, map[string]string{names.RestoredPolicyAnnotation: policy}) {
			s.T.Errorf("the credential has the annotations %q", got)
		}
		if got := backup[records.BuiltinCA].Annotations; len(got) == 0 || got[names.RequestAnnotation] != "" {
			s.T.Errorf("the built-in CA has the annotations %q", got)
		}
	})
}

func TestABackupHoldsAKeyThatHasSignedWhateverBecameOfItsIssuer(t *testing.T) {
	for name, change := range map[string]func(*controllertest.Story){
		"deleted":           func(s *controllertest.Story) { s.RemoveObject(objects.Issuer, "corp") },
		"not valid":         func(s *controllertest.Story) { s.PutObject(objects.Issuer, "corp", "misspelt: true") },
		"pointed elsewhere": func(s *controllertest.Story) { s.PutObject(objects.Issuer, "corp", "ca: {secretName: absent}") },
	} {
		t.Run(name, func(t *testing.T) {
			controllertest.RunStory(t, func(s *controllertest.Story) {
				signWithCorp(s)
				s.PutForeign("unrelated", s.ForeignRoot("unrelated", year))
				change(s)

				backup := takeBackup(s)
				_, hasCorp := backup["corp"]
				_, hasUnrelated := backup["unrelated"]
				if !hasCorp || hasUnrelated {
					s.T.Errorf("the backup has the key that signed: %t, and the one that did not: %t", hasCorp, hasUnrelated)
				}
			})
		})
	}
}

func TestABackupThatLacksAKeyReplacesNoOther(t *testing.T) {
	for name, lose := range map[string]func(*controllertest.Story){
		"deleted": func(s *controllertest.Story) { s.RemoveSecret("corp") },
		"damaged": func(s *controllertest.Story) {
			s.PutSecretData("corp", map[string][]byte{corev1.TLSPrivateKeyKey: []byte("damaged")})
		},
	} {
		t.Run(name, func(t *testing.T) {
			file := filepath.Join(t.TempDir(), "backup.yaml")
			controllertest.RunStory(t, func(s *controllertest.Story) {
				signWithCorp(s)
				s.Succeeds("backup", "--file="+file)
				good, err := os.ReadFile(file)
				s.Must(err)

				lose(s)
				s.ExpectText(s.Fails("backup", "--file="+file), "no backup was written", "Issuer/corp", "Secret corp")
				after, err := os.ReadFile(file)
				s.Must(err)
				if !bytes.Equal(after, good) {
					s.T.Error("the earlier backup was overwritten")
				}

				s.Restore(string(good))
				s.Succeeds("backup", "--file="+file)
			})
		})
	}
}

func TestWhatWasWrittenAfterABackupKeepsItsOwner(t *testing.T) {
	bundleInto := func(key string) string {
		return "{sources: [{issuer: corp}], target: {configMap: {name: roots, key: " + key + "}}}"
	}
	withKeystore := controllertest.LeafSpec("web", "issuerRef: {name: corp}", "keystores: {jks: {create: true, password: changeit}}")
	controllertest.RunStory(t, func(s *controllertest.Story) {
		signWithCorp(s)
		s.PutObject(objects.Bundle, "early", bundleInto("early.crt"))
		backup := s.Backup()
		s.PutObject(objects.Bundle, "late", bundleInto("late.crt"))
		s.PutObject(objects.Certificate, "web", withKeystore)

		s.Restore(backup)
		s.Pass(time.Minute)
		s.ExpectCondition(objects.Bundle, "late", "Ready=True")
		if _, stays := s.Secret("web").Data["keystore.jks"]; stays {
			s.T.Error("the Secret has a keystore that the restored spec does not keep current")
		}

		s.PutObject(objects.Certificate, "web", withKeystore)
		s.ExpectCondition(objects.Certificate, "web", "Ready=True")
	})
}
