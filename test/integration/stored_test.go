package integration

import (
	"bytes"
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/issuer/acme"
	"github.com/certlet/certlet/internal/issuer/rotation"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	book "github.com/certlet/certlet/internal/trust"
	"github.com/certlet/certlet/test/controlplane"
	"github.com/certlet/certlet/test/rig"
)

var newSample = flag.String("new-sample", "", "Write a sample of what this version stores, under this name. Never rewrite an old one.")

// whole fails unless every field of text has a place in T.
func whole[T any](team *rig.Team, name string, text []byte) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(new(T)); err != nil && len(text) > 0 {
		team.Errorf("%s: %v", name, err)
	}
}

func TestWhatEarlierVersionsStoredOpensWhole(t *testing.T) {
	t.Parallel()
	if *newSample != "" {
		writeSample(rig.New(t))
	}
	withEachSample(t, func(t *testing.T, s sample) {
		team := rig.New(t)
		s.checkFormats(team)
		team.Apply(s.manifests)
		for _, write := range s.open(team) {
			t.Errorf("the migration wrote more than its records: %s", write)
		}
		team.NotReady("limited.certificate", "429")
	})
}

func TestABackupOfWhatEarlierVersionsStoredOpensWhole(t *testing.T) {
	t.Parallel()
	withEachSample(t, func(t *testing.T, s sample) {
		lost := rig.New(t)
		// A sample that has the records of CAs is newer than the release.
		if strings.Contains(s.manifests, "name: "+string(records.Key)) {
			s.signsCRLsAnew = true
		} else {
			lost.Binary = rig.LastRelease
		}
		lost.Apply(s.manifests)

		team := rig.New(t)
		team.Apply(lost.Certlet("backup") + s.workloads)
		restored := contentsOf(team)
		written := map[string]bool{}
		for _, write := range s.open(team) {
			target := write.Resource + "/" + write.Name
			takesKeysBack := !written[target] && restored.hasOwnersAside(write)
			written[target] = true
			if !takesKeysBack && !s.completes(restored, write) {
				t.Errorf("the restore wrote more than its records: %s", write)
			}
		}
	})
}

// hasOwnersAside reports whether a write is to something whose owners a backup holds in another annotation. One write moves them back.
func (c contents) hasOwnersAside(write controlplane.Request) bool {
	const annotation = "certlet.io/restored-keys"
	if secret := c.secrets[write.Name]; write.Resource == "secrets" && secret != nil {
		return secret.Annotations[annotation] != ""
	}
	configMap := c.configMaps[write.Name]
	return write.Resource == "configmaps" && configMap != nil && configMap.Annotations[annotation] != ""
}

// completes reports whether a write is of something that a backup leaves out, or holds under another name.
func (s sample) completes(restored contents, write controlplane.Request) bool {
	switch write.Resource {
	case "configmaps":
		isLeftOut := s.configMaps[write.Name] != nil && restored.configMaps[write.Name] == nil
		return isLeftOut || (s.signsCRLsAnew && write.Name == "crl")
	case "secrets":
		if secret := restored.secrets[write.Name]; secret != nil {
			return secret.Annotations["certlet.io/restored-policy"] != ""
		}
		return records.Reserved(write.Name)
	}
	return false
}

// open runs certlet on what the team has of the sample, and returns the writes that are no part of a migration.
func (s sample) open(team *rig.Team) []controlplane.Request {
	team.Binary = rig.Testbed
	team.TravelTo(s.taken)
	certlet := team.Run(sampleFlags...)
	certlet.AwaitIdle("certificates", 5)
	certlet.Settle()
	team.Eventually(func() error { return s.migratedTo(contentsOf(team)) })

	team.Ready("site.certificate", "web.certificate", "own.certificate", "moving.certificate",
		"public.certificate", "trust.bundle", "public.issuer")
	if s.configMaps["remote.issuer"] != nil {
		team.Ready("remote.certificate", "remote.bundle", "certlet-signer.certificate", "renamed-5f7b.certificate")
	}
	return slices.DeleteFunc(certlet.Writes(), func(write controlplane.Request) bool {
		return isPartOfMigration(write.Verb, write.Resource, write.Name)
	})
}

// isPartOfMigration allows a patch of a ConfigMap, since a status may be put in other words, and an owner has a new UID.
func isPartOfMigration(verb, resource, name string) bool {
	return resource == "events" || (resource == "configmaps" && verb == "patch") || (resource == "secrets" && isMigrated(name))
}

// checkFormats fails unless this version has a place for every field of the sample.
func (s sample) checkFormats(team *rig.Team) {
	for name, secret := range s.secrets {
		kind, suffix, _ := strings.Cut(name, ".")
		if strings.HasPrefix(suffix, "remote") {
			// Its types are private. That it opens shows when certlet runs.
			continue
		}
		state := secret.Data["state.json"]
		switch kind {
		case "certlet-issuer":
			whole[acme.State](team, name, state)
			whole[rotation.Trust](team, name, storage.ReadState[acme.State](secret).Trust)
		case "certlet-order":
			whole[storage.Order](team, name, state)
		case "certlet-challenge":
			whole[acme.Challenge](team, name, state)
		case "certlet-key":
			whole[book.CA](team, name, state)
		case "certlet-guard":
			whole[book.Guard](team, name, state)
		case "certlet-binding":
			whole[book.Binding](team, name, state)
		case "certlet-tenant":
			whole[book.Tenant](team, name, state)
		}
		whole[pki.History](team, name, secret.Data["history.json"])
		whole[acme.RenewalInfo](team, name, []byte(secret.Annotations["certlet.io/renewal-info"]))
	}
	for name, configMap := range s.configMaps {
		whole[objects.Status](team, name, []byte(configMap.Annotations["certlet.io/status"]))
	}
}

func writeSample(team *rig.Team) {
	service := team.SignerService()
	team.Kubectl("create", "serviceaccount", "signer-client")
	internet, certlet := withACME(team, "--controllers=*,rollouts,signer", service.Flag, "--issuer-service-accounts=signer-client")
	issue(team, "web", "secretTemplate: {labels: {app: web}}", "additionalOutputFormats: [type: DER]",
		"keystores: {pkcs12: {create: true, password: sample}, jks: {create: true, password: sample}}")
	issue(team, "own", ownRoot(team, "duration: 365d"))
	team.PutSecret("shared", rig.Data{"password": []byte("sample")})
	issue(team, "shared")
	team.Kubectl("create", "ingress", "site", "--rule=site.test/=web:80,tls=site", "--annotation=certlet.io/issuer=certlet-ca")
	team.Ready("site.certificate")
	team.Certlet("rotate-ca", "--compromised")
	team.Certlet("rotate-ca")
	team.Certlet("rotate-ca", "root")
	issue(team, "moving", caIssuer(team, "corp", team.CA("old")))
	team.PutSecret("corp", team.CA("new"))
	team.Put(
		"trust.bundle", "sources: [issuer: certlet-ca]\ntarget: {configMap: {name: trust}, additionalFormats: {pkcs12: {key: trust.p12}}}")
	team.Put("crl.bundle", "sources: [issuer: certlet-ca]\ntarget: {configMap: {name: crl}, additionalFormats: {crl: {key: ca.crl}}}")
	team.Ready("crl.bundle")
	team.Certlet("revoke", "shared", "--reason=keyCompromise")
	team.Put("sub.certificate", "secretName: sub\ncommonName: Sub\nisCA: true\n"+
		guardedCA(team, "[{commonNames: [Sub], dnsNames: ['**.test'], isCA: true, maxDuration: 30d}]"))
	team.Ready("sub.certificate")
	putWorkload(team, "Deployment", "web", "volumes: [{name: v, secret: {secretName: web}}]", "")

	ref := internet.Issuer("public", internet.RFC2136)
	issue(team, "public", ref)
	sampleTenant(team, service)
	internet.CA.Intercept(at(challenge, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Retry-After", "86400")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	team.Put("limited.certificate", leaf("limited", ref))
	team.NotReady("limited.certificate", "429")
	// This order is pending on both sides of the signer.
	team.Put("remote-order.certificate", leaf("remote-order", "issuerRef: {name: remote-acme}"))
	team.NotReady("remote-order.certificate", "429")
	team.Apply(`{apiVersion: v1, kind: ConfigMap, data: {spec: "{secretName: renamed, dnsNames: [a.test], privateKey: {algorithm: ECDSA}}"},
  metadata: {name: renamed-5f7b.certificate, labels: {certlet.io/kind: Certificate}, annotations: {certlet.io/name: renamed}}}`)
	team.Ready("renamed-5f7b.certificate")
	certlet.Settle()
	certlet.Stop()
	backup := team.Backup("secrets,configmaps,deployments,ingresses")
	for i := range backup {
		// The garbage collector would take an object whose owner's UID is not found.
		backup[i].SetOwnerReferences(nil)
	}
	sample := sampledAt + dates.Format(time.Now()) + "\n" + rig.Manifests(backup)
	team.Check(os.WriteFile(filepath.Join("testdata/stored", *newSample+".yaml"), []byte(sample), 0o644))
}

// sampleTenant has the namespace ask its own signer, so that the sample holds both sides.
func sampleTenant(team *rig.Team, service *rig.SignerService) {
	const rules = `[{dnsNames: ["**"]}, {namespaces: ["team-*"], dnsNames: ["**"], maxDuration: 30d}]`
	caIssuer(team, "offered", team.CA("offered"))
	team.Annotate("offered", "certlet.io/policy", rules)
	team.Annotate("tsig", "certlet.io/policy", strings.Replace(rules, ", maxDuration: 30d", "", 1))
	team.Ready("offered.issuer", "certlet-signer.certificate")
	team.Put("remote.issuer", service.Remote("offered"))
	team.Put("remote-acme.issuer", service.Remote("public"))
	issue(team, "remote", "issuerRef: {name: remote}")
	team.Put("remote.bundle", "sources: [issuer: remote]\ntarget: {configMap: {name: remote-roots}}")
	team.Put("remote-crl.bundle",
		"sources: [issuer: remote]\ntarget: {configMap: {name: remote-crl}, additionalFormats: {crl: {key: ca.crl}}}")
	team.Ready("remote.bundle", "remote-crl.bundle")
	issue(team, "remote-public", "issuerRef: {name: remote-acme}")
}
