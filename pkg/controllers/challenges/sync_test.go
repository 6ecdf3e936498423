package challenges_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/issuer/acme"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/internal/testing/controllertest"
	"github.com/certlet/certlet/internal/testing/memoryapi"
)

type (
	scene = controllertest.Scene
	want  = controllertest.Want
)

const (
	challengeName = "certlet-challenge.abc"
	orderName     = "certlet-order.web"
	routeName     = "certlet-http01-abc"
	answer        = "the-answer"

	update = "update secrets " + challengeName
	remove = "delete secrets " + challengeName

	ownIngress   = "{http01: {ingress: {ingressClassName: nginx}}}"
	usersIngress = "{http01: {ingress: {name: shop}}}"
	gateway      = "{http01: {gatewayHTTPRoute: {parentRefs: [{name: public}]}}}"
	rfc2136      = "{dns01: {rfc2136: {nameserver: '" + nameserver + "'}}}"

	shopIngress = `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: shop}, spec: {rules: [{host: shop.example,
  http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: shop, port: {number: 80}}}}]}}]}}`
)

// step is a part of a case's Prepare or Check.
type step = func(*scene)

var steps = controllertest.Steps

func putRecord(s *scene, secret *corev1.Secret) {
	secret.Namespace = controllertest.Namespace
	secret.Labels = map[string]string{names.ManagedLabel: "true"}
	s.Put(secret)
}

// ordered stores a challenge for shop.example, and an order that lists it, as the orders controller does.
func ordered(solver string) step {
	return func(s *scene) {
		challenge := &acme.Challenge{Name: "shop.example", Token: "token", Answer: answer}
		s.Must(yaml.UnmarshalStrict([]byte(solver), &challenge.Solver))
		putRecord(s, acme.Secret(nil, orderName, &storage.Order{Owner: storage.OwnCertificate("web"), Challenges: []string{challengeName}}))
		putRecord(s, acme.Secret(nil, challengeName, challenge))
	}
}

func orderEnded(s *scene) {
	s.Must(s.Client.CoreV1().Secrets(controllertest.Namespace).Delete(s.Context(), orderName, metav1.DeleteOptions{}))
}

func synced(s *scene) { s.Must(s.Sync("challenges", challengeName).Err) }

func after(wait time.Duration) step { return func(*scene) { time.Sleep(wait) } }

// failing has the API server answer the first requests that match with an error.
func failing(times int, verb, resource string, err error) step {
	return func(s *scene) {
		left := times
		s.API.SetHook(func(_ context.Context, request memoryapi.Request, _ func() int) error {
			if request.Verb != verb || request.Resource != resource || left == 0 {
				return nil
			}
			left--
			return err
		})
	}
}

func stored(s *scene) *acme.Challenge { return acme.ReadChallenge(s.Secret(challengeName)) }

func isReady(ready bool) step {
	return func(s *scene) {
		if challenge := stored(s); challenge.Ready != ready || challenge.Backoff.Problem != nil {
			s.T.Errorf("want Ready to be %t, and no problem: %+v", ready, challenge)
		}
	}
}

func isUnseen(why string) step {
	return func(s *scene) {
		if challenge := stored(s); challenge.Ready || !strings.Contains(challenge.Unseen, why) {
			s.T.Errorf("want a self-check that fails with %q: %+v", why, challenge)
		}
	}
}

// isHeldUp checks the stored reason, a part of its message, and the wait, which is zero if there must be no timer.
func isHeldUp(reason, text string, wait time.Duration) step {
	return func(s *scene) {
		backoff := stored(s).Backoff
		if backoff.Problem == nil || backoff.Problem.Reason != reason || !strings.Contains(backoff.Problem.Message, text) {
			s.T.Errorf("the challenge's problem is %#v, want %s with %q", backoff.Problem, reason, text)
		}
		if got := max(time.Until(backoff.Until), 0); got < wait || got > wait+time.Second {
			s.T.Errorf("the next try is in %s, want %s", got, wait)
		}
	}
}

// hasPaths checks an Ingress. Each path is given as "host/path service".
func hasPaths(name string, paths ...string) step {
	return func(s *scene) {
		var got []string
		for _, rule := range memoryapi.Get[*networkingv1.Ingress](s.API, controllertest.Namespace, name).Spec.Rules {
			for _, path := range rule.HTTP.Paths {
				got = append(got, rule.Host+path.Path+" "+path.Backend.Service.Name)
			}
		}
		if !slices.Equal(got, paths) {
			s.T.Errorf("the Ingress has the paths %q, want %q", got, paths)
		}
	}
}

func run(t *testing.T, cases []controllertest.Case) {
	// The self-check honours $HTTP_PROXY, and no proxy is on the scene's network.
	t.Setenv("NO_PROXY", "*")
	controllertest.Table{
		Controller: "challenges", Flags: []string{"--dns01-recursive-nameservers=" + nameserver}, Key: challengeName, Cases: cases,
	}.Run(t)
}

func TestSyncHTTP01(t *testing.T) {
	const tokenPath = "shop.example/.well-known/acme-challenge/token certlet-http01"
	presented := []string{"Normal Presented"}
	outage := apierrors.NewInternalError(errors.New("etcd is down"))
	conflict := apierrors.NewConflict(networkingv1.Resource("ingresses"), "shop", errors.New("it has changed"))
	site := func(handler http.HandlerFunc) step { return func(s *scene) { serveSite(s, handler) } }
	withGatewayAPI := func(s *scene) { s.API.Install(memoryapi.HTTPRoutes) }

	run(t, []controllertest.Case{{
		Name:    "a challenge is noted as begun, gets an Ingress, and waits 2 seconds after the self-check",
		Prepare: steps(ordered(ownIngress), routeToCertlet),
		Want:    want{Writes: []string{update, "create ingresses " + routeName, update}, Events: presented, Wake: 2 * time.Second},
		Check:   steps(hasPaths(routeName, tokenPath), isReady(false)),
	}, {
		Name:    "a challenge that has been seen for 2 seconds is ready",
		Prepare: steps(ordered(ownIngress), routeToCertlet, synced, after(2*time.Second)),
		Want:    want{Writes: []string{update}},
		Check:   isReady(true),
	}, {
		Name:    "a ready challenge is left alone",
		Prepare: steps(ordered(ownIngress), routeToCertlet, synced, after(2*time.Second), synced, after(time.Hour)),
	}, {
		Name:    "a self-check that has only just begun to fail is not worth a write",
		Prepare: steps(ordered(ownIngress), synced, after(time.Second)),
	}, {
		Name:    "a self-check that keeps failing says why",
		Prepare: steps(ordered(ownIngress), site(http.NotFound), synced, after(time.Minute)),
		Want:    want{Writes: []string{update}, Wake: 15 * time.Second},
		Check:   isUnseen("status 404"),
	}, {
		Name:    "the same failure is not written twice",
		Prepare: steps(ordered(ownIngress), site(http.NotFound), synced, after(time.Minute), synced, after(time.Minute)),
		Want:    want{Wake: 30 * time.Second},
	}, {
		Name: "another server's answer does not pass the self-check",
		Prepare: steps(ordered(ownIngress), site(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "welcome") }),
			synced, after(time.Minute)),
		Want:  want{Writes: []string{update}},
		Check: isUnseen("from something other than certlet"),
	}, {
		Name: "the self-check follows no redirect that a CA would not",
		Prepare: steps(ordered(ownIngress), site(http.RedirectHandler("http://shop.example:8080/", http.StatusFound).ServeHTTP),
			synced, after(time.Minute)),
		Want:  want{Writes: []string{update}},
		Check: isUnseen("a port other than 80 and 443"),
	}, {
		Name:    "a challenge that cannot be seen is presented again after 5 minutes",
		Prepare: steps(ordered(ownIngress), synced, after(5*time.Minute)),
		Want:    want{Writes: []string{"create ingresses " + routeName + ": 409", update}},
		Check:   isUnseen("connection refused"),
	}, {
		Name:    "waitInsteadOfSelfCheck waits that long",
		Prepare: steps(ordered("{waitInsteadOfSelfCheck: 30s, http01: {ingress: {}}}"), synced, after(10*time.Second)),
		Want:    want{Wake: 20 * time.Second},
	}, {
		Name:    "waitInsteadOfSelfCheck needs no route from the cluster",
		Prepare: steps(ordered("{waitInsteadOfSelfCheck: 30s, http01: {ingress: {}}}"), synced, after(30*time.Second)),
		Want:    want{Writes: []string{update}},
		Check:   isReady(true),
	}, {
		Name:    "the Ingress goes when no order needs it",
		Prepare: steps(ordered(ownIngress), synced, orderEnded),
		Want:    want{Writes: []string{"delete ingresses " + routeName, remove}},
	}, {
		Name:    "a challenge that was never begun is just deleted",
		Prepare: steps(ordered(ownIngress), orderEnded),
		Want:    want{Writes: []string{remove}},
	}, {
		Name:    "a damaged challenge is deleted",
		Prepare: ordered("{}"),
		Want:    want{Writes: []string{remove}},
	}, {
		Name: "a challenge that does not exist needs nothing",
	}, {
		Name:    "an Ingress that cannot be created is tried again in 2 seconds",
		Prepare: steps(ordered(ownIngress), failing(1, "create", "ingresses", outage)),
		Want:    want{Writes: []string{update, "create ingresses " + routeName + ": 500", update}},
		Check:   isHeldUp("PresentFailed", "creating an Ingress", 2*time.Second),
	}, {
		Name: "nothing is presented unless that can be stored first",
		Prepare: steps(ordered(ownIngress),
			failing(1, "update", "secrets", apierrors.NewConflict(corev1.Resource("secrets"), challengeName, errors.New("it has changed")))),
		Want: want{Writes: []string{update + ": 409"}, Error: "it has changed"},
	}, {
		Name:    "a path is added to the Ingress that the solver names, also after a conflict",
		Given:   shopIngress,
		Prepare: steps(ordered(usersIngress), failing(1, "update", "ingresses", conflict)),
		Want:    want{Writes: []string{update, "update ingresses shop: 409", "update ingresses shop", update}, Events: presented},
		Check:   hasPaths("shop", tokenPath, "shop.example/ shop"),
	}, {
		Name:    "the path is taken out of the user's Ingress afterwards",
		Given:   shopIngress,
		Prepare: steps(ordered(usersIngress), synced, orderEnded),
		Want:    want{Writes: []string{"update ingresses shop", remove}},
		Check:   hasPaths("shop", "shop.example/ shop"),
	}, {
		Name:    "an Ingress that the solver names must exist",
		Prepare: ordered(usersIngress),
		Want:    want{Writes: []string{update, update}},
		Check:   isHeldUp("PresentFailed", `"shop" not found`, 2*time.Second),
	}, {
		Name:    "a gateway solver gets an HTTPRoute",
		Flags:   []string{"--enable-gateway-api"},
		Prepare: steps(withGatewayAPI, ordered(gateway)),
		Want:    want{Writes: []string{update, "create httproutes " + routeName, update}, Events: presented},
	}, {
		Name:    "the HTTPRoute goes when no order needs it",
		Flags:   []string{"--enable-gateway-api"},
		Prepare: steps(withGatewayAPI, ordered(gateway), synced, orderEnded),
		Want:    want{Writes: []string{"delete httproutes " + routeName, remove}},
	}, {
		Name:    "a gateway solver needs its flag",
		Prepare: ordered(gateway),
		Want:    want{Writes: []string{update}},
		Check:   isHeldUp("GatewayAPIDisabled", "--enable-gateway-api", 0),
	}, {
		Name:    "a gateway solver needs parentRefs",
		Prepare: ordered("{http01: {gatewayHTTPRoute: {}}}"),
		Want:    want{Writes: []string{update}},
		Check:   isHeldUp("NoParentRefs", "add parentRefs", 0),
	}})
}

func TestSyncDNS01(t *testing.T) {
	const signed = "{dns01: {rfc2136: {nameserver: '" + nameserver + "', tsigKeyName: key, tsigSecretSecretRef: {name: tsig, key: secret}}}}"
	presented := []string{"Normal Presented"}

	// The cases run one at a time, and each starts a server of its own.
	var server *standInDNS
	withDNS := func(s *scene) { server = startDNS(s) }
	refusing := func(on bool) step { return func(*scene) { server.set(&server.refusing, on) } }
	lagging := func(*scene) { server.set(&server.lagging, true) }
	holds := func(values ...string) step {
		return func(s *scene) {
			if got := server.values("_acme-challenge.shop.example."); !slices.Equal(got, values) {
				s.T.Errorf("the TXT record has %q, want %q", got, values)
			}
		}
	}
	// failedFor syncs whenever the back-off allows, until the given time has passed.
	failedFor := func(period time.Duration) step {
		return func(s *scene) {
			for end := time.Now().Add(period); time.Now().Before(end); {
				synced(s)
				time.Sleep(time.Until(stored(s).Backoff.Until))
			}
		}
	}

	run(t, []controllertest.Case{{
		Name:    "a record that the name servers have is ready",
		Prepare: steps(withDNS, ordered(rfc2136)),
		Want:    want{Writes: []string{update, update}, Events: presented},
		Check:   steps(holds(answer), isReady(true)),
	}, {
		Name:    "a record that a name server lacks is not ready",
		Prepare: steps(withDNS, lagging, ordered(rfc2136), synced, after(time.Minute)),
		Want:    want{Writes: []string{update}, Wake: 15 * time.Second},
		Check:   isUnseen("ns.example. does not have the challenge's TXT record"),
	}, {
		Name:    "a provider's error is retried in 2 seconds",
		Prepare: steps(withDNS, refusing(true), ordered(rfc2136)),
		Want:    want{Writes: []string{update, update}},
		Check:   isHeldUp("PresentFailed", "REFUSED", 2*time.Second),
	}, {
		Name:    "the provider is not called before the wait is over",
		Prepare: steps(withDNS, refusing(true), ordered(rfc2136), synced, refusing(false)),
		Want:    want{Wake: 3 * time.Second},
		Check:   holds(),
	}, {
		Name:    "a provider that has recovered clears the problem",
		Prepare: steps(withDNS, refusing(true), ordered(rfc2136), synced, refusing(false), after(3*time.Second)),
		Want:    want{Writes: []string{update}, Events: presented},
		Check:   steps(holds(answer), isReady(true)),
	}, {
		Name:    "a missing credential is reported",
		Prepare: steps(withDNS, ordered(signed)),
		Want:    want{Writes: []string{update}},
		Check:   isHeldUp("CredentialNotFound", "Secret tsig", 0),
	}, {
		Name:    "a credential is not sent to a server that it does not list",
		Given:   "{apiVersion: v1, kind: Secret, metadata: {name: tsig}, data: {secret: YzJWamNtVjA=}}",
		Prepare: steps(withDNS, ordered(signed)),
		Want:    want{Writes: []string{update}},
		Check:   steps(holds(), isHeldUp("CredentialNotAllowed", "certlet.io/send-to="+nameserverIP, 0)),
	}, {
		Name:    "a webhook solver needs its flag",
		Prepare: ordered("{dns01: {webhook: {groupName: acme.example.com, solverName: solver}}}"),
		Want:    want{Writes: []string{update}},
		Check:   isHeldUp("WebhookNotAllowed", "--dns01-webhook-groups=acme.example.com", 0),
	}, {
		Name: "a leader that has lost its Lease writes no record",
		Prepare: steps(withDNS, refusing(true), ordered(rfc2136), synced, refusing(false), after(3*time.Second), func(s *scene) {
			s.Fence = func() error { return errors.New("the Lease is lost") }
		}),
		Want:  want{Error: "the Lease is lost"},
		Check: holds(),
	}, {
		Name:    "the record goes when no order needs it",
		Prepare: steps(withDNS, ordered(rfc2136), synced, orderEnded),
		Want:    want{Writes: []string{remove}},
		Check:   holds(),
	}, {
		Name:    "a removal that fails gives a warning, and is tried again",
		Prepare: steps(withDNS, ordered(rfc2136), synced, orderEnded, refusing(true)),
		Want:    want{Writes: []string{update}, Events: []string{"Warning CleanUpFailed"}},
		Check:   isHeldUp("CleanUpFailed", "REFUSED", 2*time.Second),
	}, {
		Name:    "a removal is still tried after 23 hours, with no further warning",
		Prepare: steps(withDNS, ordered(rfc2136), synced, orderEnded, refusing(true), failedFor(23*time.Hour)),
		Want:    want{Writes: []string{update}},
		Check:   isHeldUp("CleanUpFailed", "REFUSED", 10*time.Minute),
	}, {
		Name:    "a removal that keeps failing is given up after about a day",
		Prepare: steps(withDNS, ordered(rfc2136), synced, orderEnded, refusing(true), failedFor(23*time.Hour+30*time.Minute)),
		Want:    want{Writes: []string{remove}, Events: []string{"Warning CleanUpAbandoned"}},
	}})
}
