package signer_test

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/testing/controllertest"
	"github.com/certlet/certlet/internal/testing/inprocess"
	"github.com/certlet/certlet/internal/testing/memoryapi"
	"github.com/certlet/certlet/internal/trust"
)

const (
	clusterDomain = "--cluster-domain=cluster.local"
	// rules list the tenants shop and bank, which may both ask for any name below shared.test.
	rules = `[{namespaces: [shop, bank], dnsNames: ["**.{namespace}.test", "**.{namespace}.svc", "**.shared.test"], maxDuration: 30d}]`
	web   = "dnsNames: [web.shop.test], duration: 1h"
)

type act = func(context.Context, *controllertest.Scene) error

// rootIssuer returns a ca Issuer over a new root, whose Secret has the same name.
func rootIssuer(name string) string {
	return inprocess.Object(objects.Issuer, "self", "selfSigned: {}") +
		inprocess.Object(objects.Certificate, name,
			fmt.Sprintf("{secretName: %s, isCA: true, commonName: %[1]s, issuerRef: {name: self}, privateKey: {algorithm: ECDSA}}", name)) +
		inprocess.Object(objects.Issuer, name, "ca: {secretName: "+name+"}")
}

// sharedBy makes the listener and the Issuer corp ready, and gives corp a policy.
func sharedBy(policy string) func(*controllertest.Scene) {
	return func(s *controllertest.Scene) {
		s.Apply(rootIssuer("corp"))
		s.IssueListenerCertificate()
		s.AnnotateSecret("corp", names.PolicyAnnotation, policy)
		meetTenants(s)
	}
}

// meetTenants has the signer record the first polls of shop and bank, so that a case counts only its own writes.
func meetTenants(s *controllertest.Scene) {
	synctest.Wait()
	for _, namespace := range []string{"shop", "bank"} {
		// The case itself shows whether the tenant is refused.
		_, _ = newTenant(s, namespace, "corp").describe()
	}
}

func shared(s *controllertest.Scene) { sharedBy(rules)(s) }

// tenant is another namespace's client of one Issuer.
type tenant struct {
	s      *controllertest.Scene
	caller signing.Caller
	issuer string
}

func newTenant(s *controllertest.Scene, namespace, issuer string) tenant {
	return tenant{s: s, caller: s.Caller(namespace, "client", ""), issuer: issuer}
}

func (t tenant) describe() (signing.Issuer, error) {
	return signing.Call[signing.Issuer](t.s.Context(), t.caller, signing.IssuerPath(t.issuer, signing.Describe), struct{}{})
}

// request returns what a remote Issuer would send for a Certificate with these fields.
func (t tenant) request(fields string) signing.SignRequest {
	described, err := t.describe()
	t.s.Must(err)
	text := "{secretName: web, " + fields + "}"
	wanted, err := spec.ParseCertificate(text)
	t.s.Must(err)
	key, err := pki.P256.Generate()
	t.s.Must(err)
	csr, err := wanted.Request().CSRIn(pki.CSRForm(described.CSR), key)
	t.s.Must(err)
	return signing.SignRequest{Name: "web", Spec: text, CSR: csr, Signer: described.Signer}
}

func (t tenant) sign(request signing.SignRequest) (*x509.Certificate, error) {
	answer, err := signing.Call[signing.Certificate](t.s.Context(), t.caller, signing.IssuerPath(t.issuer, signing.Sign), request)
	if err != nil {
		return nil, err
	}
	return t.s.Leaf(answer), nil
}

func (t tenant) mustSign(fields string) *x509.Certificate {
	leaf, err := t.sign(t.request(fields))
	t.s.Must(err)
	return leaf
}

func (t tenant) revoke(request signing.RevokeRequest) error {
	_, err := signing.Call[struct{}](t.s.Context(), t.caller, signing.IssuerPath(t.issuer, signing.Revoke), request)
	return err
}

func run(t *testing.T, cases []controllertest.Case) {
	controllertest.Table{Controller: "signer", Flags: []string{clusterDomain}, Cases: cases}.Run(t)
}

func refused(reason string) controllertest.Want { return controllertest.Want{Error: reason + ": "} }

const createCopy = "create secrets certlet-merge.*"

// leavesCopy is an answer that adds to one record, by a copy that the leader merges.
func leavesCopy() controllertest.Want { return controllertest.Want{Writes: []string{createCopy}} }

func describes(namespace, issuer string) act {
	return func(_ context.Context, s *controllertest.Scene) error {
		_, err := newTenant(s, namespace, issuer).describe()
		return err
	}
}

func TestDescribe(t *testing.T) {
	// Whatever the cause, the answer is the same, so that it tells a stranger nothing.
	notListed := controllertest.Want{Error: "NamespaceNotListed: namespace team has no valid Issuer"}
	run(t, []controllertest.Case{{
		Name:    "a tenant learns the Issuer's roots and the listener's",
		Prepare: shared,
		Act: func(_ context.Context, s *controllertest.Scene) error {
			got, err := newTenant(s, "shop", "corp").describe()
			root := string(s.Secret("corp").Data["tls.crt"])
			want := signing.Issuer{
				Signer:      string(storage.ByCA(pki.ID(s.Certificates(root)[0]))),
				CSR:         string(pki.KeyCSR),
				Roots:       root,
				ServerRoots: s.ConfigMap("certlet-ca-bundle").Data["ca.crt"],
			}
			if got != want {
				s.T.Errorf("the answer is %+v, want %+v", got, want)
			}
			return err
		},
	}, {
		Name:    "a namespace that no rule lists is refused",
		Prepare: shared,
		Act:     describes("stranger", "corp"),
		Want:    notListed,
	}, {
		Name:    "the signer's own namespace must be listed like any other",
		Prepare: sharedBy(`[{dnsNames: ["**"]}]`),
		Act:     describes(controllertest.Namespace, "corp"),
		Want:    notListed,
	}, {
		Name:    "an Issuer without a policy is not shared",
		Given:   rootIssuer("private"),
		Prepare: shared,
		Act:     describes("shop", "private"),
		Want:    notListed,
	}, {
		Name:    "the built-in CA is not shared by default",
		Prepare: shared,
		Act:     describes("shop", records.BuiltinCA),
		Want:    notListed,
	}, {
		Name:    "an Issuer that does not exist looks like one that is not shared",
		Prepare: shared,
		Act:     describes("shop", "absent"),
		Want:    notListed,
	}, {
		Name:    "a policy that cannot be read shares nothing",
		Prepare: sharedBy("[{namespaces: [shop], misspelt: true}]"),
		Act:     describes("shop", "corp"),
		Want:    notListed,
	}})
}

// asks has the tenant shop ask corp for a certificate, after edits to its request.
func asks(fields string, edits ...func(*signing.SignRequest)) act {
	return func(_ context.Context, s *controllertest.Scene) error {
		shop := newTenant(s, "shop", "corp")
		request := shop.request(fields)
		for _, edit := range edits {
			edit(&request)
		}
		_, err := shop.sign(request)
		return err
	}
}

func TestSign(t *testing.T) {
	cases := []controllertest.Case{{
		Name:    "a tenant gets the names that its rule allows, in a certificate that is marked as its own",
		Prepare: shared,
		Act: func(_ context.Context, s *controllertest.Scene) error {
			leaf := newTenant(s, "shop", "corp").mustSign(web)
			isShops := pki.HeldBy(leaf.SerialNumber, "shop")
			if !slices.Equal(leaf.DNSNames, []string{"web.shop.test"}) || leaf.Issuer.CommonName != "corp" || !isShops {
				s.T.Errorf("the certificate is for %q, from %s, with the serial %s", leaf.DNSNames, leaf.Issuer, pki.Serial(leaf))
			}
			return nil
		},
	}, {
		Name:    "a duration is cut to the rule's, and the CA's record is told of it",
		Prepare: shared,
		Act: func(_ context.Context, s *controllertest.Scene) error {
			leaf := newTenant(s, "shop", "corp").mustSign("dnsNames: [web.shop.test], duration: 60d")
			if life := leaf.NotAfter.Sub(leaf.NotBefore); life != 30*24*time.Hour {
				s.T.Errorf("the certificate lasts %s", life)
			}
			return nil
		},
		Want: leavesCopy(),
	}, {
		Name: "a replica that does not lead signs, and leaves a copy of the record",
		Prepare: func(s *controllertest.Scene) {
			shared(s)
			s.Fence = func() error { return errors.New("another replica leads") }
		},
		Act:  asks("dnsNames: [web.shop.test], duration: 30d"),
		Want: leavesCopy(),
	}, {
		Name:    "a Service does without the short names that the rule does not allow",
		Prepare: shared,
		Act: func(_ context.Context, s *controllertest.Scene) error {
			shop := newTenant(s, "shop", "corp")
			request := shop.request("dnsNames: [api, api.shop, api.shop.svc], duration: 1h")
			request.Service = "api"
			leaf, err := shop.sign(request)
			if err == nil && !slices.Equal(leaf.DNSNames, []string{"api.shop.svc"}) {
				s.T.Errorf("the names are %q", leaf.DNSNames)
			}
			return err
		},
	}, {
		Name:    "another tenant's name is refused",
		Prepare: shared,
		Act:     asks("dnsNames: [web.bank.test]"),
		Want:    refused("PolicyDenied"),
	}, {
		Name:    "a CA is refused if the rule does not allow one",
		Prepare: shared,
		Act:     asks(web + ", isCA: true, commonName: web.shop.test"),
		Want:    refused("PolicyDenied"),
	}, {
		Name:    "a subject that the rule does not list is refused",
		Prepare: shared,
		Act:     asks(web + ", literalSubject: 'O=system:masters'"),
		Want:    refused("PolicyDenied"),
	}, {
		Name:    "a tenant that knows an earlier CA must fetch the roots first",
		Prepare: shared,
		Act:     asks(web, func(r *signing.SignRequest) { r.Signer = string(storage.ByCA("earlier")) }),
		Want:    refused(signing.SignerChanged),
	}, {
		Name:    "a name that no object could have is refused",
		Prepare: shared,
		Act:     asks(web, func(r *signing.SignRequest) { r.Name = "../web" }),
		Want:    controllertest.Want{Error: "InvalidRequest: name or service is not"},
	}, {
		Name:    "a spec that is not valid is refused",
		Prepare: shared,
		Act:     asks(web, func(r *signing.SignRequest) { r.Spec = `{secretName: web, dnsNames: ["bank.test\0.shop.test"]}` }),
		Want:    controllertest.Want{Error: "InvalidRequest: the spec is not valid"},
	}, {
		Name:    "a previous chain that is not PEM is refused",
		Prepare: shared,
		Act:     asks(web, func(r *signing.SignRequest) { r.Previous = &signing.Previous{Chain: "text"} }),
		Want:    controllertest.Want{Error: "InvalidRequest: the previous chain"},
	}}
	for _, bad := range controllertest.BadCSRs() {
		cases = append(cases, controllertest.Case{
			Name:    bad.Name + " is refused",
			Prepare: shared,
			Act: func(ctx context.Context, s *controllertest.Scene) error {
				return asks(web, func(r *signing.SignRequest) { r.CSR = bad.Make(s) })(ctx, s)
			},
			Want: controllertest.Want{Error: "InvalidCSR: " + bad.Message},
		})
	}
	run(t, cases)
}

// revokes has shop get a certificate for a name that bank may have too. Then the given tenant revokes it.
func revokes(namespace string, edits ...func(*signing.RevokeRequest)) act {
	return func(_ context.Context, s *controllertest.Scene) error {
		leaf := newTenant(s, "shop", "corp").mustSign("dnsNames: [web.shared.test], duration: 1h")
		request := signing.RevokeRequest{Certificate: leaf.Raw}
		for _, edit := range edits {
			edit(&request)
		}
		err := newTenant(s, namespace, "corp").revoke(request)
		if listed := isOnRecord(s, leaf); listed != (err == nil) {
			s.T.Errorf("the revocation is on record: %t, and the error is %v", listed, err)
		}
		return err
	}
}

func isOnRecord(s *controllertest.Scene, leaf *x509.Certificate) bool {
	book := trust.NewOfflineBook(s.Clock)
	for _, secret := range memoryapi.List[*corev1.Secret](s.API, controllertest.Namespace) {
		book.Read(secret)
	}
	return book.Distrust(s.Context()).Revoked(s.Context(), leaf)
}

func onACRL(s *controllertest.Scene, leaf *x509.Certificate) bool {
	return slices.ContainsFunc(memoryapi.List[*corev1.Secret](s.API, controllertest.Namespace), func(secret *corev1.Secret) bool {
		if !records.CRL.Matches(secret.Name) {
			return false
		}
		list, err := storage.ReadRevocationList(secret)
		s.Must(err)
		return list.Has(pki.Serial(leaf))
	})
}

func TestRevoke(t *testing.T) {
	run(t, []controllertest.Case{{
		Name:    "a tenant revokes its own certificate, which records the serial number and the key",
		Prepare: shared,
		Act:     revokes("shop"),
		Want:    controllertest.Want{Writes: []string{createCopy, createCopy}},
	}, {
		Name:    "the leader then puts it on the CRL",
		Prepare: shared,
		Act: func(_ context.Context, s *controllertest.Scene) error {
			shop := newTenant(s, "shop", "corp")
			leaf := shop.mustSign(web)
			err := shop.revoke(signing.RevokeRequest{Certificate: leaf.Raw})
			s.Settle("issuers")
			if !onACRL(s, leaf) {
				s.T.Error("the certificate is on no CRL")
			}
			return err
		},
		Want: controllertest.Want{Writes: []string{createCopy, createCopy}},
	}, {
		Name:    "another tenant cannot revoke it, though their rule is the same",
		Prepare: shared,
		Act:     revokes("bank"),
		Want:    controllertest.Want{Error: "CannotRevoke: the certificate is not one of namespace bank"},
	}, {
		Name:    "a reason that is not known is refused",
		Prepare: shared,
		Act:     revokes("shop", func(r *signing.RevokeRequest) { r.Reason = 99 }),
		Want:    controllertest.Want{Error: "CannotRevoke: the certificate or the reason cannot be read"},
	}, {
		Name:    "a certificate that cannot be read is refused",
		Prepare: shared,
		Act:     revokes("shop", func(r *signing.RevokeRequest) { r.Certificate = []byte("text") }),
		Want:    controllertest.Want{Error: "CannotRevoke: the certificate or the reason cannot be read"},
	}, {
		Name: "a revocation that cannot be stored fails",
		Prepare: func(s *controllertest.Scene) {
			shared(s)
			s.BreakRequests("create", "secrets")
		},
		Act:  revokes("shop"),
		Want: controllertest.Want{Error: "RequestFailed: ", Writes: []string{createCopy + ": 500"}},
	}, {
		Name: "a tenant that has revoked fifty certificates must wait",
		Prepare: func(s *controllertest.Scene) {
			shared(s)
			shop := newTenant(s, "shop", "corp")
			for range 50 {
				s.Must(shop.revoke(signing.RevokeRequest{Certificate: shop.mustSign(web).Raw}))
			}
		},
		Act:  revokes("shop"),
		Want: refused("TooManyRevocations"),
	}})
}
