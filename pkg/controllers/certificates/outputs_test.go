package certificates_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"testing"
	"time"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/testing/controllertest"
)

const pkcs12Store = "keystores: {pkcs12: {create: true, profile: Modern2023, passwordSecretRef: {name: password, key: value}}}"

// opensWith checks that the PKCS#12 keystore has this password, and holds the Secret's certificate.
func opensWith(password string) step {
	return func(s *controllertest.Scene) {
		s.T.Helper()
		pair := s.KeyPair("web")
		_, cert, _, err := pkcs12.DecodeChain(pair.Secret.Data["keystore.p12"], password)
		s.Must(err)
		if !cert.Equal(pair.Leaf) {
			s.T.Error("the keystore holds another certificate than tls.crt")
		}
	}
}

func TestSyncWritesOutputs(t *testing.T) {
	withPassword := setKey("password", "value", "first")
	edited := controllertest.Want{Writes: []string{updateSecret, writeStatus}, Status: []string{ready}}
	const template = "secretTemplate: {labels: {app: shop}, annotations: {note: hello}}"
	hasMetadata := func(label, annotation string) step {
		return func(s *controllertest.Scene) {
			if secret := s.Secret("web"); secret.Labels["app"] != label || secret.Annotations["note"] != annotation {
				s.T.Errorf("the Secret has the labels %v and the annotations %v", secret.Labels, secret.Annotations)
			}
		}
	}

	table([]controllertest.Case{{
		Name:  "additional formats are written with the certificate",
		Given: web("additionalOutputFormats: [type: DER, type: CombinedPEM]"),
		Want:  wantIssued(createSecret),
		Check: func(s *controllertest.Scene) {
			data := s.Secret("web").Data
			_, err := x509.ParseECPrivateKey(data["key.der"])
			s.Must(err)
			_, err = tls.X509KeyPair(data["tls-combined.pem"], data["tls-combined.pem"])
			s.Must(err)
		},
	}, {
		Name:  "the full chain ends in the root",
		Given: web("additionalOutputFormats: [type: FullChainPEM]"),
		Want:  wantIssued(createSecret),
		Check: func(s *controllertest.Scene) {
			data := s.Secret("web").Data
			if got := string(data["tls-full-chain.pem"]); got != string(data["tls.crt"])+string(data["ca.crt"]) {
				s.T.Errorf("tls-full-chain.pem is not tls.crt and then ca.crt:\n%s", got)
			}
		},
	}, {
		Name:  "a passwordless keystore opens with the empty password",
		Given: web("keystores: {pkcs12: {create: true, profile: Passwordless}}"),
		Want:  wantIssued(createSecret),
		Check: steps(hasKeys("keystore.p12", "truststore.p12"), opensWith("")),
	}, {
		Name:    "a PKCS#12 keystore takes its password from a Secret",
		Given:   web(pkcs12Store),
		Prepare: withPassword,
		Want:    wantIssued(createSecret),
		Check:   steps(hasKeys("keystore.p12", "truststore.p12"), opensWith("first")),
	}, {
		Name:    "a keystore is not rewritten without cause",
		Given:   web(pkcs12Store),
		Prepare: steps(withPassword, synced),
		Want:    wantNothing(),
	}, {
		Name:    "a new password rewrites the keystore, and the certificate stays",
		Given:   web(pkcs12Store),
		Prepare: steps(withPassword, synced, setKey("password", "value", "second")),
		Want:    controllertest.Want{Writes: []string{updateSecret}, Status: []string{ready}},
		Check:   steps(sameCertificate, opensWith("second")),
	}, {
		Name:    "a renewal rewrites the keystore",
		Given:   web(pkcs12Store),
		Prepare: steps(withPassword, synced, pass(60*day)),
		Want:    wantIssued(updateSecret),
		Check:   opensWith("first"),
	}, {
		Name:    "a JKS keystore can be added to a certificate",
		Given:   web(),
		Prepare: steps(synced, apply(web("keystores: {jks: {create: true, password: changeit}}"))),
		Want:    edited,
		Check:   steps(sameCertificate, hasKeys("keystore.jks", "truststore.jks")),
	}, {
		Name:    "a keystore goes with its field",
		Given:   web(pkcs12Store),
		Prepare: steps(withPassword, synced, apply(web())),
		Want:    edited,
		Check:   steps(sameCertificate, hasKeys()),
	}, {
		Name:  "without its password the certificate is still issued",
		Given: web(pkcs12Store),
		Want: controllertest.Want{
			Problem: "PasswordNotFound", Error: "no Secret password",
			Writes: []string{createSecret, writeStatus},
			Events: []string{issued, "Warning PasswordNotFound"},
			Status: []string{"Ready=False PasswordNotFound"},
		},
		Check: hasKeys(),
	}, {
		Name:    "a lost password holds up no renewal, and the last keystore stays",
		Given:   web(pkcs12Store, "duration: 1h"),
		Prepare: steps(withPassword, synced, removeSecret("password"), pass(50*time.Minute)),
		Want: controllertest.Want{
			Problem: "PasswordNotFound",
			Writes:  []string{updateSecret, writeStatus},
			Events:  []string{issued, "Warning PasswordNotFound"},
			Status:  []string{"Ready=False PasswordNotFound"},
		},
		Check: steps(newKey, hasKeys("keystore.p12", "truststore.p12")),
	}, {
		Name:    "a secretTemplate is applied without a new certificate",
		Given:   web(),
		Prepare: steps(synced, apply(web(template))),
		Want:    edited,
		Check:   steps(sameCertificate, hasMetadata("shop", "hello")),
	}, {
		Name:    "what a secretTemplate put there goes with it",
		Given:   web(template),
		Prepare: steps(synced, apply(web())),
		Want:    edited,
		Check:   hasMetadata("", ""),
	}, {
		Name:    "a secretTemplate is not applied to someone else's data",
		Given:   web(template),
		Prepare: setKey("web", "password", "kept"),
		Want: controllertest.Want{
			Problem: "TargetNotOurs", Error: "secretTemplate was not applied",
			Writes: []string{updateSecret, writeStatus},
			Events: []string{issued, "Warning TargetNotOurs"},
			Status: []string{"Ready=False TargetNotOurs"},
		},
		Check: hasMetadata("", ""),
	}}).Run(t)
}

func TestSyncChoosesThePKCS12Profile(t *testing.T) {
	withProfile := func(profile string) string {
		return web("keystores: {pkcs12: {create: true, password: changeit, profile: '" + profile + "'}}")
	}
	hasProfile := func(profile string) step {
		return func(s *controllertest.Scene) {
			data := s.Secret("web").Data
			pair, err := pki.ParsePair(data["tls.key"], data["tls.crt"], data["ca.crt"])
			s.Must(err)
			keys, err := pair.PKCS12(profile, "changeit")
			s.Must(err)
			roots, err := pki.PKCS12TrustStore(pair.Roots, profile, "changeit")
			s.Must(err)
			if !bytes.Equal(data["keystore.p12"], keys) || !bytes.Equal(data["truststore.p12"], roots) {
				s.T.Errorf("the stores are not those of the profile %s", profile)
			}
		}
	}
	// An earlier release wrote RC2 for a spec with no profile.
	upgraded := steps(apply(withProfile("LegacyRC2")), synced, apply(withProfile("")))
	renewRoot := func(s *controllertest.Scene) {
		key, err := pki.ParseKey(s.Secret("corp").Data["tls.key"])
		s.Must(err)
		s.PutForeign("corp", s.Certify(controllertest.CATemplate("corp", 20*year), key, nil))
	}
	const legacy = "Degraded=True LegacyKeystore"

	table([]controllertest.Case{{
		Name:  "the default is Modern2023",
		Given: withProfile(""),
		Want:  wantIssued(createSecret),
		Check: hasProfile("Modern2023"),
	}, {
		Name:    "an upgrade rewrites no store",
		Prepare: upgraded,
		Want:    wantDegraded("LegacyKeystore"),
		Check:   hasProfile("LegacyRC2"),
	}, {
		Name:    "a change of roots keeps the profile",
		Prepare: steps(upgraded, synced, renewRoot),
		Want:    controllertest.Want{Writes: []string{updateSecret}, Status: []string{ready, legacy}},
		Check:   steps(sameCertificate, hasProfile("LegacyRC2")),
	}, {
		Name:    "a renewal brings the default, and ends the warning",
		Prepare: steps(upgraded, synced, pass(60*day)),
		Want:    wantIssued(updateSecret),
		Check:   hasProfile("Modern2023"),
	}, {
		Name:    "a profile in the spec applies at once",
		Prepare: steps(upgraded, apply(withProfile("Modern2023"))),
		Want:    controllertest.Want{Writes: []string{updateSecret, writeStatus}, Status: []string{ready}},
		Check:   steps(sameCertificate, hasProfile("Modern2023")),
	}, {
		Name:    "LegacyRC2 in the spec outlasts a renewal, with no warning",
		Given:   withProfile("LegacyRC2"),
		Prepare: steps(synced, pass(60*day)),
		Want:    wantIssued(updateSecret),
		Check:   hasProfile("LegacyRC2"),
	}}).Run(t)
}

func TestACompromisedRootLeavesTheFullChain(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		withCorp(s, s.ForeignRoot("corp", year))
		s.Issue("web", fromCorp, "additionalOutputFormats: [type: FullChainPEM]")
		// certlet cannot replace a root that was supplied, so the certificate cannot be reissued.
		s.Exits(2, "rotate-ca", "corp", "--compromised")
		if data := s.Secret("web").Data; !bytes.Equal(data["tls-full-chain.pem"], data["tls.crt"]) {
			s.T.Errorf("tls-full-chain.pem is not the same as tls.crt:\n%s", data["tls-full-chain.pem"])
		}
	})
}
