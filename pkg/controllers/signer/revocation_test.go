package signer_test

import (
	"crypto/x509"
	"os"
	"path/filepath"
	"testing"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/testing/controllertest"
	"github.com/certlet/certlet/internal/testing/inprocess"
)

// fileWith returns the path of a new file that holds the certificates.
func (p platform) fileWith(certs ...*x509.Certificate) string {
	path := filepath.Join(p.T.TempDir(), "certificates.pem")
	p.Must(os.WriteFile(path, pki.EncodeCertificates(certs...), 0o600))
	return path
}

func TestAnIssuerDoesNotRevokeItsOwnCAs(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		p := platform{s}
		p.Apply(rootIssuer("corp"))
		p.awaitPoll()
		p.Issue("web", "issuerRef: {name: corp}")
		earlier := p.pair(controllertest.Namespace, "corp").Cert
		p.rotate("corp")
		root := p.pair(controllertest.Namespace, "corp").Cert
		cross := p.pair(controllertest.Namespace, "web").Chain[0]
		p.PutForeign("supplied", p.ForeignRoot("supplied", 365*day))
		p.PutObject(objects.Issuer, "supplied", "ca: {secretName: supplied}")
		supplied := p.KeyPair("supplied").Leaf
		before := p.KeyPair("web")

		for ca, issuer := range map[*x509.Certificate]string{earlier: "corp", root: "corp", cross: "corp", supplied: "supplied"} {
			p.ExpectText(p.Fails("revoke", "--issuer="+issuer, "--serial="+pki.Serial(ca)), "rotate-ca --compromised")
		}
		p.ExpectText(p.Fails("revoke", "--file="+p.fileWith(cross)), "cross-certificate", "rotate-ca --compromised corp")
		p.awaitPoll()
		p.ExpectKept(before)
		p.ExpectText(p.Succeeds("inspect", "web"), "no, by the records")
	})
}

func TestRevokingByASerialNumberNamesTheRightIssuer(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		s.Apply(rootIssuer("corp"))
		web := s.Issue("web")
		s.ExpectText(s.Exits(1, "revoke", "--issuer=corp", "--serial="+pki.Serial(web.Leaf)), "nothing was revoked", "--issuer=certlet-ca")
		s.ExpectKept(web)
	})
}

func TestATenantInspectsALeafUnderARevokedIntermediate(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		p := startPlatform(s)
		p.AnnotateSecret("corp", names.PolicyAnnotation, `[{namespaces: [shop], isCA: true, commonNames: [sub], dnsNames: ["**.shop.test"]}]`)
		p.applyInShop(inprocess.Object(objects.Certificate, "sub",
			"{secretName: sub, isCA: true, commonName: sub, privateKey: {algorithm: ECDSA}, issuerRef: {name: shared}}") +
			inprocess.Object(objects.Issuer, "sub", "ca: {secretName: sub}") + inprocess.Object(objects.Certificate, "below",
			"{secretName: below, dnsNames: [below.shop.test], duration: 10d, privateKey: {algorithm: ECDSA}, issuerRef: {name: sub}}"))
		p.awaitPoll()
		leaf, intermediate := p.pair("shop", "below").Cert, p.pair("shop", "sub").Cert
		file := p.fileWith(leaf, intermediate)
		inspect := func() string {
			return p.Run(p.Context(), inprocess.Command{Namespace: "shop", Args: []string{"inspect", file, "--namespace=shop"}}).Stdout
		}
		p.ExpectText(inspect(), "not known for the intermediate "+pki.Describe(intermediate))

		p.Succeeds("revoke", "--issuer=corp", "--serial="+pki.Serial(intermediate))
		p.awaitPoll()
		p.ExpectText(inspect(), "yes, by what its signer has told Issuer shared: its CA "+pki.Describe(intermediate)+" was revoked")
	}, withSigner)
}
