package integration

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/issuer/rotation"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	book "github.com/certlet/certlet/internal/trust"
	"github.com/certlet/certlet/test/rig"
)

const sampledAt = "# Stored by certlet for tests; its keys guard nothing. Sampled at "

// sampleFlags are for a daemon that opens a sample. The sample's CA and DNS server are gone, and nothing listens at this resolver.
var sampleFlags = []string{"--controllers=*,rollouts", "--dns01-recursive-nameservers=127.0.0.1:1", "--dns01-recursive-nameservers-only"}

// contents are the Secrets and ConfigMaps of a namespace, by name.
type contents struct {
	secrets    map[string]*corev1.Secret
	configMaps map[string]*corev1.ConfigMap
}

func newContents() contents {
	return contents{secrets: map[string]*corev1.Secret{}, configMaps: map[string]*corev1.ConfigMap{}}
}

func contentsOf(team *rig.Team) contents {
	all, core := newContents(), team.Client.CoreV1()
	for _, secret := range rig.Must(core.Secrets(team.Namespace).List(team.Context(), metav1.ListOptions{})).Items {
		all.secrets[secret.Name] = &secret
	}
	for _, configMap := range rig.Must(core.ConfigMaps(team.Namespace).List(team.Context(), metav1.ListOptions{})).Items {
		all.configMaps[configMap.Name] = &configMap
	}
	return all
}

// sample is what some version of certlet has stored.
type sample struct {
	contents
	taken     time.Time
	manifests string
	// workloads are the manifests of the other kinds, which a backup leaves to their owners.
	workloads string
	// signsCRLsAnew allows new CRLs with the same entries. A restore can bring a CA's record before the CRL that it last signed.
	signsCRLsAnew bool
}

func withEachSample(t *testing.T, test func(*testing.T, sample)) {
	paths := rig.Must(filepath.Glob("testdata/stored/*.yaml"))
	if len(paths) == 0 {
		t.Fatal("there are no samples")
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".yaml"), func(t *testing.T) {
			t.Parallel()
			test(t, readSample(t, path))
		})
	}
}

func readSample(t *testing.T, path string) sample {
	header, manifests, _ := strings.Cut(string(rig.Must(os.ReadFile(path))), "\n")
	s := sample{contents: newContents(), manifests: manifests}
	s.taken = rig.Must(time.Parse(time.RFC3339, strings.TrimPrefix(header, sampledAt)))
	for document := range strings.SplitSeq(strings.TrimPrefix(manifests, "---\n"), "\n---\n") {
		var object metav1.PartialObjectMetadata
		rig.Check(t, yaml.Unmarshal([]byte(document), &object))
		switch object.Kind {
		case "Secret":
			s.secrets[object.Name] = new(corev1.Secret)
			rig.Check(t, yaml.Unmarshal([]byte(document), s.secrets[object.Name]))
		case "ConfigMap":
			s.configMaps[object.Name] = new(corev1.ConfigMap)
			rig.Check(t, yaml.Unmarshal([]byte(document+"\n"), s.configMaps[object.Name]))
		default:
			s.workloads += "---\n" + document + "\n"
		}
	}
	return s
}

// isMigrated reports whether a migration may write the Secret of this name. These are certlet's own records, which no workload reads.
func isMigrated(secret string) bool {
	prefixes := []records.Prefix{records.Key, records.Guard, records.Binding, records.Tenant, records.Copy, records.IssuerState}
	return secret == records.Ledger || slices.ContainsFunc(prefixes, func(prefix records.Prefix) bool { return prefix.Matches(secret) })
}

// isInProgress reports whether a Secret is part of an order. A backup leaves those out, so they begin again after a restore.
func isInProgress(secret string) bool {
	return records.Order.Matches(secret) || records.Challenge.Matches(secret)
}

// migratedTo returns an error unless the migration is over, has changed nothing that workloads read, and has forgotten nothing.
func (s sample) migratedTo(now contents) error {
	var faults []error
	for name := range now.secrets {
		if name == records.Ledger || records.Copy.Matches(name) {
			faults = append(faults, fmt.Errorf("Secret %s has not been merged", name))
		}
	}
	for name, was := range s.configMaps {
		if is := now.configMaps[name]; is == nil || !maps.EqualFunc(is.Data, was.Data, s.sameText) || !sameData(is.BinaryData, was.BinaryData) {
			faults = append(faults, fmt.Errorf("ConfigMap %s has changed", name))
		}
	}
	for name, was := range s.secrets {
		mayChange := isMigrated(name) || isInProgress(name) || (s.signsCRLsAnew && records.CRL.Matches(name))
		if is := now.secrets[name]; !mayChange && (is == nil || !sameSecret(is, was)) {
			faults = append(faults, fmt.Errorf("Secret %s has changed", name))
		}
		for _, lost := range slices.Concat(now.lacksDates(was), now.lacksRevocations(was), now.lacksRoots(was), now.lacksGuards(was)) {
			faults = append(faults, fmt.Errorf("of Secret %s, the records lack %s", name, lost))
		}
	}
	return errors.Join(faults...)
}

func (s sample) sameText(a, b string) bool {
	if !s.signsCRLsAnew || !strings.HasPrefix(a, "-----BEGIN X509 CRL") {
		return a == b
	}
	sameEntry := func(a, b x509.RevocationListEntry) bool { return bytes.Equal(a.Raw, b.Raw) }
	return slices.EqualFunc(trust{crls: []byte(a)}.lists(), trust{crls: []byte(b)}.lists(), func(a, b *x509.RevocationList) bool {
		return bytes.Equal(a.RawIssuer, b.RawIssuer) && slices.EqualFunc(a.RevokedCertificateEntries, b.RevokedCertificateEntries, sameEntry)
	})
}

func sameSecret(a, b *corev1.Secret) bool {
	return sameData(a.Data, b.Data) && a.Annotations["certlet.io/policy"] == b.Annotations["certlet.io/policy"]
}

func sameData(a, b rig.Data) bool { return maps.EqualFunc(a, b, bytes.Equal) }

// ca returns the stored record of the CA with this ID, or the zero value.
func (c contents) ca(id string) book.CA {
	return storage.ReadState[book.CA](c.secrets[records.Key.Name(id)])
}

// lacksDates returns the dates of last leaves that an earlier Secret has, and the records do not.
func (c contents) lacksDates(earlier *corev1.Secret) (lost []string) {
	dates := map[string]time.Time{}
	switch {
	case earlier.Name == records.Ledger:
		for id, text := range earlier.Data {
			dates[id] = rig.Must(time.Parse(time.RFC3339, string(text)))
		}
	case records.Key.Matches(earlier.Name):
		dates[records.Key.Trim(earlier.Name)] = storage.ReadState[book.CA](earlier).LastLeaf
	}
	for id, lastLeaf := range dates {
		if c.ca(id).LastLeaf.Before(lastLeaf) {
			lost = append(lost, fmt.Sprintf("that CA %s has leaves until %s", id, lastLeaf))
		}
	}
	return lost
}

// lacksRevocations is lacksDates for a CRL.
func (c contents) lacksRevocations(earlier *corev1.Secret) (lost []string) {
	if !records.CRL.Matches(earlier.Name) {
		return nil
	}
	list, ca := rig.Must(x509.ParseRevocationList(earlier.Data["crl.der"])), c.ca(records.CRL.Trim(earlier.Name))
	if ca.CRLNumber < list.Number.Int64() {
		lost = append(lost, "the CRL number "+list.Number.String())
	}
	for _, entry := range list.RevokedCertificateEntries {
		isEntry := func(r book.Revocation) bool {
			return r.Number().Cmp(entry.SerialNumber) == 0 && r.At.Equal(entry.RevocationTime) && int(r.Reason) == entry.ReasonCode
		}
		if !slices.ContainsFunc(ca.Revoked, isEntry) {
			lost = append(lost, fmt.Sprintf("the revocation of %X", entry.SerialNumber))
		}
	}
	return lost
}

// lacksRoots is lacksDates for the previous roots in a root's Secret or in an Issuer's state.
func (c contents) lacksRoots(earlier *corev1.Secret) (lost []string) {
	var previous pki.History
	if text := earlier.Data["history.json"]; len(text) > 0 && json.Unmarshal(text, &previous) != nil {
		return []string{"its history, which cannot be read"}
	}
	if published := rotation.ReadTrust(earlier); published != nil {
		previous = append(previous, published.Replaced...)
	}
	for _, retired := range previous {
		ca := c.ca(pki.ID(retired.Root.Certificate))
		isKept := func(term book.Term) bool {
			return retired.Root.Equal(term.Root.Certificate) && (!term.LastLeaf.Before(retired.Until) || !ca.LastLeaf.Before(retired.Until))
		}
		if !slices.ContainsFunc(ca.Terms, isKept) {
			lost = append(lost, fmt.Sprintf("that the root %s is needed until %s", retired.Root.Subject, retired.Until))
		}
	}
	return lost
}

// lacksGuards is lacksDates for a policy and for a compromised root.
func (c contents) lacksGuards(earlier *corev1.Secret) (lost []string) {
	if id := earlier.Annotations["certlet.io/compromised"]; id != "" && !c.ca(id).IsCompromised() {
		lost = append(lost, "that CA "+id+" is compromised")
	}
	guard := storage.ReadState[book.Guard](c.secrets[records.Guard.Name("secret."+earlier.Name)])
	if policy := earlier.Annotations["certlet.io/policy"]; policy != "" && guard.Policy != policy {
		lost = append(lost, "the policy "+policy)
	}
	return lost
}
