package signer_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/issuer/acme"
	"github.com/certlet/certlet/internal/issuer/acme/protocol"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/testing/controllertest"
	"github.com/certlet/certlet/internal/testing/inprocess"
)

const dns01 = "{dns01: {rfc2136: {nameserver: 'ns.test:53'}}}"

func ownSecret(name string, data map[string][]byte) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: controllertest.Namespace, Name: name, Labels: map[string]string{names.ManagedLabel: "true"}},
		Data:       data,
	}
}

// sharedACME makes the listener ready, and shares the ACME Issuer corp. Its account is stored as registered, so no CA is needed.
func sharedACME(solver string) func(*controllertest.Scene) {
	return func(s *controllertest.Scene) {
		const server = "https://ca.test/dir"
		s.IssueListenerCertificate()
		key, err := pki.P256.Generate()
		s.Must(err)
		keyPEM, err := pki.EncodeKey(key, false)
		s.Must(err)
		state, err := json.Marshal(acme.State{Account: &protocol.Account{Server: server, KeyID: protocol.KeyID(key), URL: server + "/account"}})
		s.Must(err)

		s.Put(ownSecret("account", map[string][]byte{"tls.key": keyPEM}))
		s.Put(ownSecret(storage.StateName("corp"), map[string][]byte{names.StateKey: state}))
		s.Apply(inprocess.Object(objects.Issuer, "corp",
			"acme: {server: '"+server+"', privateKeySecretRef: {name: account}, solvers: ["+solver+"]}"))
		s.AnnotateSecret("account", names.PolicyAnnotation, rules)
		meetTenants(s)
	}
}

func shopsOrder() storage.OrderOwner { return storage.OrderOwner{Tenant: "shop", Certificate: "web"} }

// order has shop begin an order, and returns the request with which it polls.
func order(s *controllertest.Scene, name string) signing.SignRequest {
	shop := newTenant(s, "shop", "corp")
	request := shop.request(web)
	request.Name = name
	if _, err := shop.sign(request); !strings.HasPrefix(fmt.Sprint(err), "Ordering: ") {
		s.T.Fatalf("the order of %s has not begun: %v", name, err)
	}
	synctest.Wait()
	return request
}

func TestSignWithOrders(t *testing.T) {
	name := shopsOrder().SecretName()
	begun := controllertest.Want{Error: "Ordering: ", Writes: []string{"create secrets " + name}}
	tenPending := func(s *controllertest.Scene) {
		sharedACME(dns01)(s)
		for i := range 10 {
			order(s, fmt.Sprint("earlier-", i))
		}
	}
	run(t, []controllertest.Case{{
		Name:    "a request begins an order, which holds no key",
		Prepare: sharedACME(dns01),
		Act:     asks(web),
		Want:    begun,
		Check: func(s *controllertest.Scene) {
			if stored := s.Secret(name); len(storage.ReadOrder(stored).CSR) == 0 || len(stored.Data[names.PendingKey]) > 0 {
				s.T.Error("the order lacks the CSR, or holds a key")
			}
		},
	}, {
		Name:    "the same request again begins no second order",
		Prepare: sharedACME(dns01),
		Act: func(_ context.Context, s *controllertest.Scene) error {
			_, err := newTenant(s, "shop", "corp").sign(order(s, "web"))
			return err
		},
		Want: begun,
	}, {
		Name: "a request that the policy refuses ends the order",
		Prepare: func(s *controllertest.Scene) {
			sharedACME(dns01)(s)
			order(s, "web")
		},
		Act:  asks("dnsNames: [web.bank.test]"),
		Want: controllertest.Want{Error: "PolicyDenied: ", Writes: []string{"delete secrets " + name}},
	}, {
		Name:    "a CSR with more than the policy allows is answered with the spec that it does allow",
		Prepare: sharedACME(dns01),
		Act: func(ctx context.Context, s *controllertest.Scene) error {
			err := asks("dnsNames: [api.shop, api.shop.svc]", func(r *signing.SignRequest) { r.Service = "api" })(ctx, s)
			refusal, ok := errors.AsType[*signing.Refusal](err)
			if ok && (strings.Count(refusal.Spec, "api.shop") != 1 || !strings.Contains(refusal.Spec, "api.shop.svc")) {
				s.T.Errorf("the spec that is allowed is %s", refusal.Spec)
			}
			return err
		},
		Want: refused(signing.Narrowed),
	}, {
		Name:    "a tenant with ten orders pending must wait",
		Prepare: tenPending,
		Act:     asks(web),
		Want:    refused("TooManyOrders"),
	}, {
		Name: "an order stops counting after an hour",
		Prepare: func(s *controllertest.Scene) {
			tenPending(s)
			time.Sleep(time.Hour)
		},
		Act:  asks(web),
		Want: begun,
	}, {
		Name:    "an Issuer with an http01 solver cannot be shared",
		Prepare: sharedACME(dns01 + ", {http01: {ingress: {}}}"),
		Act:     describes("shop", "corp"),
		Want:    refused("IssuerNotShareable"),
	}})
}

// orderedAgo stores an order that began the given time ago.
func orderedAgo(owner storage.OrderOwner, age time.Duration) func(*controllertest.Scene) {
	return func(s *controllertest.Scene) {
		stored := ownSecret(owner.SecretName(), map[string][]byte{names.StateKey: (&storage.Order{Owner: owner}).Encode()})
		stored.Annotations = map[string]string{names.OrderedAtAnnotation: dates.Format(time.Now().Add(-age))}
		s.Put(stored)
	}
}

func TestSyncOfTenantOrders(t *testing.T) {
	const day = 24 * time.Hour
	name := shopsOrder().SecretName()
	own := storage.OwnCertificate("web")
	controllertest.Table{
		Controller: "signer",
		Loop:       "tenant-orders",
		Flags:      []string{clusterDomain},
		Key:        name,
		Cases: []controllertest.Case{{
			Name: "an order that is gone is forgotten",
		}, {
			Name: "an order that a tenant has begun is kept for a day",
			Prepare: func(s *controllertest.Scene) {
				sharedACME(dns01)(s)
				order(s, "web")
				time.Sleep(time.Hour)
			},
			Want: controllertest.Want{Wake: 23 * time.Hour},
		}, {
			Name:    "an order is deleted after a day",
			Prepare: orderedAgo(shopsOrder(), day),
			Want:    controllertest.Want{Writes: []string{"delete secrets " + name}},
		}, {
			Name:    "an order of this namespace is left alone, however old it is",
			Key:     own.SecretName(),
			Prepare: orderedAgo(own, 2*day),
		}, {
			Name: "a deletion that fails is returned, so that it is tried again",
			Prepare: func(s *controllertest.Scene) {
				orderedAgo(shopsOrder(), day)(s)
				s.BreakRequests("delete", "secrets")
			},
			Want: controllertest.Want{Error: controllertest.Broken, Writes: []string{"delete secrets " + name + ": 500"}},
		}},
	}.Run(t)
}
