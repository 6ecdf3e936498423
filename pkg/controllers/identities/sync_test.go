package identities_test

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2/ktesting"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/testing/controllertest"
	"github.com/certlet/certlet/internal/testing/inprocess"
)

const (
	clusterDomain = "--cluster-domain=example.test"
	spiffeID      = "spiffe://team.example.test/ns/team/sa/shop"
	address       = "10.0.0.7"
)

type act = func(context.Context, *controllertest.Scene) error

func newPod(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: controllertest.Namespace, Name: name, Labels: map[string]string{"app": "shop", "tier": "web"}},
		Spec:       corev1.PodSpec{ServiceAccountName: "shop", Hostname: "shop-0", Subdomain: "peers"},
		Status:     corev1.PodStatus{PodIP: address, PodIPs: []corev1.PodIP{{IP: address}}},
	}
}

func service(name, spec string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {%s, ports: [{port: 443}]}}\n---\n", name, spec)
}

// running makes the listener ready, and stores the pod shop.
func running(s *controllertest.Scene) {
	s.IssueListenerCertificate()
	s.Put(newPod("shop"))
}

func runningWith(edit func(*corev1.Pod)) func(*controllertest.Scene) {
	return func(s *controllertest.Scene) {
		s.IssueListenerCertificate()
		pod := newPod("shop")
		edit(pod)
		s.Put(pod)
	}
}

func callerOf(s *controllertest.Scene, pod string) signing.Caller {
	return s.Caller(controllertest.Namespace, "shop", pod)
}

// ask sends a CSR whose subject must be ignored.
func ask(ctx context.Context, s *controllertest.Scene, caller signing.Caller) (*x509.Certificate, error) {
	request := signing.IdentityRequest{CSR: s.CSR(x509.CertificateRequest{Subject: pkix.Name{CommonName: "postgres"}})}
	answer, err := signing.Call[signing.Certificate](ctx, caller, signing.IdentityPath, request)
	if err != nil {
		return nil, err
	}
	return s.Leaf(answer), nil
}

func asks(ctx context.Context, s *controllertest.Scene) error {
	_, err := ask(ctx, s, callerOf(s, "shop"))
	return err
}

// gets has the pod ask, and checks its certificate.
func gets(check func(*testing.T, *x509.Certificate)) act {
	return func(ctx context.Context, s *controllertest.Scene) error {
		leaf, err := ask(ctx, s, callerOf(s, "shop"))
		if err != nil {
			return err
		}
		check(s.T, leaf)
		return nil
	}
}

// getsNames checks all the alternative names, in any order.
func getsNames(want ...string) act {
	return gets(func(t *testing.T, leaf *x509.Certificate) {
		got := slices.Clone(leaf.DNSNames)
		for _, ip := range leaf.IPAddresses {
			got = append(got, ip.String())
		}
		for _, uri := range leaf.URIs {
			got = append(got, uri.String())
		}
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("the names are %q, want %q", got, want)
		}
	})
}

// namesWith returns the names that every pod gets, and the four forms of each host.
func namesWith(hosts ...string) []string {
	all := []string{spiffeID, address}
	for _, host := range hosts {
		all = append(all, host, host+".team", host+".team.svc", host+".team.svc.example.test")
	}
	return all
}

func run(t *testing.T, cases []controllertest.Case) {
	controllertest.Table{Controller: "identities", Flags: []string{clusterDomain}, Cases: cases}.Run(t)
}

func TestAPodsCertificate(t *testing.T) {
	services := service("web", "selector: {app: shop, tier: web}") + service("peers", "selector: {app: shop}, clusterIP: None")
	run(t, []controllertest.Case{{
		Name:    "a pod gets its SPIFFE ID and its address, and nothing is written",
		Prepare: running,
		Act:     getsNames(namesWith()...),
	}, {
		Name:    "the certificate is a leaf for both ends of TLS, named after the ServiceAccount",
		Prepare: running,
		Act: gets(func(t *testing.T, leaf *x509.Certificate) {
			bothEnds := []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
			if leaf.Subject.String() != "CN=shop" || leaf.IsCA || !slices.Equal(leaf.ExtKeyUsage, bothEnds) {
				t.Errorf("the subject is %s, isCA %t, and the usages are %v", leaf.Subject, leaf.IsCA, leaf.ExtKeyUsage)
			}
		}),
	}, {
		Name:    "the certificate lasts for --identity-duration, and is dated back",
		Flags:   []string{"--identity-duration=1m"},
		Prepare: running,
		Act: gets(func(t *testing.T, leaf *x509.Certificate) {
			if life := leaf.NotAfter.Sub(leaf.NotBefore); life != time.Minute+pki.Backdate {
				t.Errorf("it lasts %s", life)
			}
		}),
	}, {
		Name:    "each Service that selects the pod adds its names, and the pod's subdomain adds its hostname",
		Given:   services,
		Prepare: running,
		Act:     getsNames(namesWith("peers", "shop-0.peers", "web")...),
	}, {
		Name: "a Service that does not select the pod adds nothing",
		Given: service("db", "selector: {app: shop, tier: db}") + service("manual", "type: ClusterIP") +
			service("alias", "type: ExternalName, externalName: elsewhere.test, selector: {app: shop}"),
		Prepare: running,
		Act:     getsNames(namesWith()...),
	}, {
		Name:    "a pod on the host's network does not get the node's address",
		Prepare: runningWith(func(pod *corev1.Pod) { pod.Spec.HostNetwork = true }),
		Act:     getsNames(spiffeID),
	}, {
		Name:    "the SPIFFE ID is in --trust-domain",
		Flags:   []string{"--trust-domain=spiffe://Corp.Example/"},
		Prepare: running,
		Act:     getsNames("spiffe://corp.example/ns/team/sa/shop", address),
	}, {
		Name:  "a policy leaves out the short names that it does not allow",
		Given: services,
		Prepare: func(s *controllertest.Scene) {
			running(s)
			s.AnnotateSecret("certlet-ca", names.PolicyAnnotation,
				`[{dnsNames: ["**.{namespace}.svc"], commonNames: [shop], ipRanges: [10.0.0.0/8], uris: ["spiffe://{namespace}.example.test/**"]}]`)
		},
		Act: getsNames(spiffeID, address, "peers.team.svc", "shop-0.peers.team.svc", "web.team.svc"),
	}, {
		Name:  "a policy leaves out the address, and a short name that is also the common name",
		Given: service("shop", "selector: {app: shop}"),
		Prepare: func(s *controllertest.Scene) {
			running(s)
			s.AnnotateSecret("certlet-ca", names.PolicyAnnotation, podsPolicy)
		},
		Act: getsNames(spiffeID, "shop.team.svc"),
	}, {
		Name:  "a CA's name constraints leave out the address",
		Flags: []string{"--identity-issuer=corp"},
		Given: inprocess.Object(objects.Issuer, "corp", "ca: {secretName: corp}"),
		Prepare: func(s *controllertest.Scene) {
			template := controllertest.CATemplate("corp", 48*time.Hour)
			template.ExcludedIPRanges = []*net.IPNet{{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 32)}}
			s.PutForeign("corp", s.Certify(template, nil, nil))
			running(s)
		},
		Act: getsNames(spiffeID),
	}, {
		Name:    "a pod that drains can still renew",
		Prepare: runningWith(func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(time.Minute))) }),
		Act:     getsNames(namesWith()...),
	}, {
		Name: "the audit line names the pod",
		Prepare: func(s *controllertest.Scene) {
			s.Logger = ktesting.NewLogger(s.T, ktesting.NewConfig(ktesting.Verbosity(0), ktesting.BufferLogs(true)))
			running(s)
		},
		Act: asks,
		Check: func(s *controllertest.Scene) {
			s.ExpectText(s.Logger.GetSink().(ktesting.Underlier).GetBuffer().String(), `requester="Pod/shop"`)
		},
	}})
}

// asksAfter takes a token for the pod, makes a change, and only then asks.
func asksAfter(change func(*controllertest.Scene)) act {
	return func(ctx context.Context, s *controllertest.Scene) error {
		caller := callerOf(s, "shop")
		change(s)
		_, err := ask(ctx, s, caller)
		return err
	}
}

func deletePod(s *controllertest.Scene) {
	s.Must(s.Client.CoreV1().Pods(controllertest.Namespace).Delete(s.Context(), "shop", *metav1.NewDeleteOptions(0)))
}

func refused(reason string) controllertest.Want { return controllertest.Want{Error: reason + ": "} }

func TestRefusals(t *testing.T) {
	cases := []controllertest.Case{{
		Name:    "a pod of another namespace is refused",
		Prepare: runningWith(func(pod *corev1.Pod) { pod.Namespace = "bank" }),
		Act: func(ctx context.Context, s *controllertest.Scene) error {
			_, err := ask(ctx, s, s.Caller("bank", "shop", "shop"))
			return err
		},
		Want: refused("WrongNamespace"),
	}, {
		Name:    "a token that is bound to no pod is refused",
		Prepare: running,
		Act: func(ctx context.Context, s *controllertest.Scene) error {
			_, err := ask(ctx, s, callerOf(s, ""))
			return err
		},
		Want: refused("TokenNotBoundToPod"),
	}, {
		Name:    "a token of another ServiceAccount than the pod's is refused",
		Prepare: running,
		Act: asksAfter(func(s *controllertest.Scene) {
			pod := newPod("shop")
			pod.Spec.ServiceAccountName = "admin"
			s.Put(pod)
		}),
		Want: refused("TokenNotBoundToPod"),
	}, {
		Name:    "the token of a deleted pod is refused",
		Prepare: running,
		Act:     asksAfter(deletePod),
		Want:    refused("PodGone"),
	}, {
		Name:    "a token does not pass to a new pod of the same name",
		Prepare: running,
		Act: asksAfter(func(s *controllertest.Scene) {
			deletePod(s)
			s.Put(newPod("shop"))
		}),
		Want: refused("PodGone"),
	}, {
		Name:    "a pod that has finished is refused",
		Prepare: runningWith(func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded }),
		Act:     asks,
		Want:    refused("PodGone"),
	}, {
		Name:    "a pod that is past its grace period is refused",
		Prepare: runningWith(func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(-time.Minute))) }),
		Act:     asks,
		Want:    refused("PodGone"),
	}, {
		Name:    "a pod must wait for its address",
		Prepare: runningWith(func(pod *corev1.Pod) { pod.Status = corev1.PodStatus{} }),
		Act:     asks,
		Want:    refused("PodHasNoAddress"),
	}, {
		Name: "nothing is signed if the pod cannot be read",
		Prepare: func(s *controllertest.Scene) {
			running(s)
			s.BreakRequests("get", "pods")
		},
		Act:  asks,
		Want: refused("RequestFailed"),
	}, {
		Name: "a policy that does not allow the SPIFFE ID refuses the pod",
		Prepare: func(s *controllertest.Scene) {
			running(s)
			s.AnnotateSecret("certlet-ca", names.PolicyAnnotation, `[{dnsNames: ["**"], commonNames: [shop], ipRanges: [10.0.0.0/8]}]`)
		},
		Act:  asks,
		Want: refused("PolicyDenied"),
	}, {
		Name:    "an --identity-issuer that does not exist is named",
		Flags:   []string{"--identity-issuer=pods"},
		Prepare: running,
		Act:     asks,
		Want:    controllertest.Want{Error: "IssuerNotFound: there is no Issuer pods"},
	}, {
		Name:    "an --identity-issuer must be a ca Issuer",
		Flags:   []string{"--identity-issuer=pods"},
		Given:   inprocess.Object(objects.Issuer, "pods", "selfSigned: {}"),
		Prepare: running,
		Act:     asks,
		Want:    controllertest.Want{Error: "CannotSign: --identity-issuer=pods is not a ca Issuer"},
	}, {
		Name:    "a pod that asks too often is told to wait, and holds up no other",
		Prepare: running,
		Act:     flood,
	}}
	for _, bad := range controllertest.BadCSRs() {
		cases = append(cases, controllertest.Case{
			Name:    bad.Name + " is refused",
			Prepare: running,
			Act: func(ctx context.Context, s *controllertest.Scene) error {
				_, err := signing.Call[signing.Certificate](ctx, callerOf(s, "shop"), signing.IdentityPath, signing.IdentityRequest{CSR: bad.Make(s)})
				return err
			},
			Want: controllertest.Want{Error: "InvalidCSR: " + bad.Message},
		})
	}
	run(t, cases)
}

// flood takes the pod shop past its burst. It returns an error unless another pod is served meanwhile, and shop after its wait.
func flood(ctx context.Context, s *controllertest.Scene) error {
	const burst = 20
	caller := callerOf(s, "shop")
	for range burst {
		_, err := ask(ctx, s, caller)
		s.Must(err)
	}
	_, err := ask(ctx, s, caller)
	refusal, ok := errors.AsType[*signing.Refusal](err)
	if !ok || refusal.Reason != "TooManyRequests" {
		s.T.Fatalf("past its burst, the pod got the error %v", err)
	}

	s.Put(newPod("other"))
	if _, err := ask(ctx, s, callerOf(s, "other")); err != nil {
		return err
	}
	time.Sleep(refusal.RetryAfter)
	_, err = ask(ctx, s, caller)
	return err
}

// forge has a Certificate ask the named Issuer for the pod's SPIFFE ID, which is spelt in upper case.
func forge(issuer string) func(*controllertest.Scene) {
	const key = "privateKey: {algorithm: ECDSA}"
	return func(s *controllertest.Scene) {
		s.Apply(inprocess.Object(objects.Certificate, "web", "{secretName: web, dnsNames: [web.test], "+key+"}") +
			inprocess.Object(objects.Issuer, "same-ca", "ca: {secretName: certlet-ca}") +
			inprocess.Object(objects.Issuer, "self", "selfSigned: {}") +
			inprocess.Object(objects.Certificate, "other", "{secretName: other, isCA: true, commonName: other, issuerRef: {name: self}, "+key+"}") +
			inprocess.Object(objects.Issuer, "other", "ca: {secretName: other}"))
		s.Settle("issuers,certificates")
		s.Apply(inprocess.Object(objects.Certificate, "forged",
			fmt.Sprintf("{secretName: forged, duration: 1h, uris: [%q], issuerRef: {name: %s}, %s}", strings.ToUpper(spiffeID), issuer, key)))
	}
}

func TestOnlyPodsGetTheTrustDomain(t *testing.T) {
	const writeStatus = "patch configmaps forged.certificate"
	denied := func(text string) controllertest.Want {
		return controllertest.Want{Problem: "PolicyDenied", Error: text, Writes: []string{writeStatus}, Events: []string{"Warning PolicyDenied"}}
	}
	controllertest.Table{
		Controller: "identities,certificates",
		Loop:       "certificates",
		Flags:      []string{clusterDomain},
		Key:        "forged",
		Cases: []controllertest.Case{{
			Name:    "the pods' Issuer refuses a Certificate with a pod's ID",
			Prepare: forge("certlet-ca"),
			Want:    denied("keeps for pods"),
		}, {
			Name:    "another Issuer over the same CA refuses it too",
			Prepare: forge("same-ca"),
			Want:    denied("keeps for pods"),
		}, {
			Name: "breaking the pods' Issuer does not turn the check off",
			Prepare: func(s *controllertest.Scene) {
				forge("same-ca")(s)
				s.Apply(inprocess.Object(objects.Issuer, "certlet-ca", "ca: {misspelt: true}"))
			},
			Want: denied("keeps for pods"),
		}, {
			Name:    "an Issuer with another root may sign it",
			Prepare: forge("other"),
			Want:    controllertest.Want{Writes: []string{"create secrets forged", writeStatus}, Events: []string{"Normal Issued"}},
		}},
	}.Run(t)
}

func TestTheCommonNameUnderNameConstraints(t *testing.T) {
	under := func(domain, given, want string) controllertest.Case {
		return controllertest.Case{
			Name:  fmt.Sprintf("a CA for %s gives %q", domain, want),
			Flags: []string{"--identity-issuer=corp"},
			Given: given + inprocess.Object(objects.Issuer, "corp", "ca: {secretName: corp}"),
			Prepare: func(s *controllertest.Scene) {
				template := controllertest.CATemplate("corp", 48*time.Hour)
				template.PermittedDNSDomains = []string{domain, "web", "team", "svc", "example.test"}
				s.PutForeign("corp", s.Certify(template, nil, nil))
				running(s)
			},
			Act: gets(func(t *testing.T, leaf *x509.Certificate) {
				if leaf.Subject.CommonName != want {
					t.Errorf("the subject is %q", leaf.Subject)
				}
			}),
		}
	}
	run(t, []controllertest.Case{
		under("other", "", ""),
		under("shop", "", "shop"),
		under("elsewhere", service("web", "selector: {app: shop}"), "shop"),
	})
}
