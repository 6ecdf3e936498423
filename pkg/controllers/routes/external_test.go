package routes_test

import (
	"context"
	"reflect"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/testing/controllertest"
	"github.com/certlet/certlet/internal/testing/memoryapi"
)

const accessName = "certlet-router.shop"

var steps = controllertest.Steps

func storedRoute(s *controllertest.Scene) *unstructured.Unstructured {
	return s.API.ListCustom(memoryapi.Routes, controllertest.Namespace)[0].DeepCopy()
}

func routerBinding(s *controllertest.Scene) *rbacv1.RoleBinding {
	return memoryapi.Get[*rbacv1.RoleBinding](s.API, controllertest.Namespace, accessName)
}

// refusePatches refuses each patch of a Route for which refuses is true.
func refusePatches(refuses func(*controllertest.Scene) bool) func(*controllertest.Scene) {
	return func(s *controllertest.Scene) {
		s.API.SetHook(func(_ context.Context, request memoryapi.Request, _ func() int) error {
			if request.Verb == "patch" && request.Resource == "routes" && refuses(s) {
				return apierrors.NewBadRequest("the link is refused")
			}
			return nil
		})
	}
}

// copiedEarlier leaves a Route as the last release did, with a copy of its Secret.
func copiedEarlier(s *controllertest.Scene) {
	putRoute(s, asks, "shop.test", edge)
	s.Settle("issuers,certificates,routes", "--routes-copy-keys")
	holdsItsSecret(s)
}

// earlierRole takes from certlet the permissions that the last release did not have.
func earlierRole(s *controllertest.Scene) {
	s.Assembly()
	s.Must(s.Grant(s.Context(), controllertest.Namespace, "--controllers=routes", "--routes-copy-keys"))
}

func isLinked(s *controllertest.Scene) {
	got, _, err := unstructured.NestedMap(storedRoute(s).Object, "spec", "tls")
	s.Must(err)
	delete(got, "termination")
	delete(got, "destinationCACertificate")
	if want := (map[string]any{"externalCertificate": map[string]any{"name": secretName}}); !reflect.DeepEqual(got, want) {
		s.T.Errorf("spec.tls has %v, want %v", got, want)
	}
}

func hasNoKey(s *controllertest.Scene) {
	if tlsField(s, "key") != "" {
		s.T.Error("the Route holds a key")
	}
}

func routerReadsOnlyTheSecret(s *controllertest.Scene) {
	router := s.API.Config(memoryapi.ServiceAccount("openshift-ingress", "router"))
	secrets := kubernetes.NewForConfigOrDie(router).CoreV1().Secrets(controllertest.Namespace)
	_, err := secrets.Get(s.Context(), secretName, metav1.GetOptions{})
	s.Must(err)
	if _, err := secrets.Get(s.Context(), "certlet-ca", metav1.GetOptions{}); !apierrors.IsForbidden(err) {
		s.T.Errorf("reading another Secret gave %v", err)
	}
	if _, err := secrets.List(s.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		s.T.Errorf("listing all Secrets gave %v", err)
	}
}

func TestSyncLinks(t *testing.T) {
	// The dry run and the write look alike here.
	const patch, createRole, createBinding = "patch routes shop", "create roles " + accessName, "create rolebindings " + accessName
	const written, notWritten, keyInRoute = "Normal RouteWritten", "Warning RouteNotWritten", "Warning KeyInRoute"
	linked := controllertest.Want{Writes: []string{patch, createRole, createBinding, patch}, Events: []string{written}}
	asOpenShift := refusePatches(func(s *controllertest.Scene) bool { return routerBinding(s) == nil })
	synced := func(s *controllertest.Scene) { s.Must(s.Sync("routes", "shop").Err) }
	refused := func(message string, writes ...string) controllertest.Want {
		return controllertest.Want{Problem: "RouteNotWritten", Error: message, Writes: writes, Events: []string{notWritten}}
	}

	controllertest.Table{
		Controller: "routes",
		Key:        "shop",
		Cases: []controllertest.Case{{
			Name:    "the Route names its Secret, which is all that the router may read",
			Prepare: issued(asks, "termination: reencrypt, caCertificate: earlier, destinationCACertificate: pods"),
			Want:    linked,
			Check: steps(isLinked, routerReadsOnlyTheSecret, func(s *controllertest.Scene) {
				if got := tlsField(s, "destinationCACertificate"); got != "pods" {
					s.T.Errorf("destinationCACertificate is %q", got)
				}
			}),
		}, {
			Name:    "a new grant is given time to take effect",
			Prepare: steps(issued(asks, edge), asOpenShift),
			Want:    controllertest.Want{Writes: []string{patch + ": 400", createRole, createBinding}, Wake: 2 * time.Second},
		}, {
			Name:    "the link follows the grant",
			Prepare: steps(issued(asks, edge), asOpenShift, synced),
			Want:    controllertest.Want{Writes: []string{patch, patch}, Events: []string{written}},
			Check:   isLinked,
		}, {
			Name:    "a refusal that outlasts the grant is reported",
			Prepare: steps(issued(asks, edge), refusePatches(func(*controllertest.Scene) bool { return true }), synced),
			Want: controllertest.Want{
				Error:  "the link is refused; if the cluster does not let certlet set externalCertificate, run certlet with --routes-copy-keys",
				Writes: []string{patch + ": 400"},
				Events: []string{"Warning RequestFailed"},
			},
			Check: hasNoKey,
		}, {
			Name:    "a renewal writes nothing",
			Prepare: steps(deliver, renew),
			Check:   isLinked,
		}, {
			Name: "a binding that was deleted is made again",
			Prepare: steps(deliver, func(s *controllertest.Scene) {
				s.Must(s.Client.RbacV1().RoleBindings(controllertest.Namespace).Delete(s.Context(), accessName, metav1.DeleteOptions{}))
			}),
			Want: controllertest.Want{Writes: []string{createBinding}},
		}, {
			Name:    "the router keeps its access when the annotation goes",
			Prepare: steps(deliver, route("certlet.io/certificate-spec: '{}'", edge)),
			Want:    controllertest.Want{Writes: []string{"delete configmaps shop-route-tls.certificate"}},
			Check:   steps(isLinked, routerReadsOnlyTheSecret),
		}, {
			Name:    "the router gets no access to a Secret that the Route's author chose",
			Prepare: issued(asks, edge+", externalCertificate: {name: mine}"),
		}, {
			Name: "the router gets no access to a Secret with someone else's data",
			Prepare: steps(func(s *controllertest.Scene) {
				s.PutSecretData(secretName, map[string][]byte{"password": []byte("theirs")})
			}, issued(asks, edge)),
			Want: refused("someone else's data"),
		}, {
			Name: "the router gets no access to a CA",
			Prepare: issued("certlet.io/issuer: certlet-ca, "+
				"certlet.io/certificate-spec: '{isCA: true, commonName: ca, privateKey: {algorithm: ECDSA}}'", edge),
			Want: refused("remove isCA"),
		}, {
			Name: "a wider Role of the same name is not bound",
			Given: "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: " + accessName + "}, " +
				"rules: [{apiGroups: [''], resources: [secrets], verbs: [get]}]}",
			Prepare: issued(asks, edge),
			Want:    refused("Role "+accessName+" is not the one", patch),
		}, {
			Name:    "someone else's certificate stays",
			Prepare: bought(asks),
			Want:    refused("certlet.io/adopt=true"),
		}, {
			Name:    "someone else's certificate and key go if the Route is adopted",
			Prepare: bought(asks + ", certlet.io/adopt: 'true'"),
			Want:    linked,
			Check:   isLinked,
		}, {
			Name:    "under the earlier Role no key is copied, and the Route says what to do",
			Prepare: steps(issued(asks, edge), earlierRole, asOpenShift),
			Want: controllertest.Want{
				Problem: "RouteNotWritten",
				Error:   "apply what certlet rbac prints for the daemon's flags, or run certlet with --routes-copy-keys",
				Writes:  []string{patch + ": 400"},
				Events:  []string{notWritten},
				Wake:    time.Minute,
			},
			Check: hasNoKey,
		}, {
			Name:    "under the earlier Role, access that someone else has given will do",
			Prepare: steps(issued(asks, edge), earlierRole),
			Want:    controllertest.Want{Writes: []string{patch, patch}, Events: []string{written}},
			Check:   isLinked,
		}, {
			Name:    "under the earlier Role, a link that a user has made gets no Warning",
			Prepare: steps(issued(asks, edge+", externalCertificate: {name: shop-route-tls}"), earlierRole),
		}, {
			Name:    "a copy stays, and the Warning says how to remove it",
			Prepare: copiedEarlier,
			Want: controllertest.Want{
				Problem: "KeyInRoute",
				Error:   `"externalCertificate":{"name":"shop-route-tls"}}}}' && certlet renew -n team shop-route-tls`,
				Writes:  []string{patch, createRole, createBinding},
				Events:  []string{keyInRoute},
			},
			Check: holdsItsSecret,
		}, {
			Name:    "a copy is renewed under the earlier Role",
			Prepare: steps(copiedEarlier, renew, earlierRole),
			Want:    controllertest.Want{Problem: "KeyInRoute", Writes: []string{patch, patch}, Events: []string{written, keyInRoute}},
			Check:   holdsItsSecret,
		}, {
			Name:    "no command to remove a copy is offered while the router cannot read the Secret",
			Prepare: steps(copiedEarlier, earlierRole, asOpenShift),
			Want: controllertest.Want{
				Problem: "KeyInRoute",
				Error:   "It cannot be removed yet: certlet may not let the router read",
				Writes:  []string{patch + ": 400"},
				Events:  []string{keyInRoute},
				Wake:    10 * time.Minute,
			},
		}, {
			Name: "a copy whose annotation is lost is still a copy",
			Prepare: steps(copiedEarlier, earlierRole, func(s *controllertest.Scene) {
				route := storedRoute(s)
				unstructured.RemoveNestedField(route.Object, "metadata", "annotations", names.FingerprintAnnotation)
				s.Put(route)
			}),
			Want:  controllertest.Want{Problem: "KeyInRoute", Writes: []string{patch, patch}, Events: []string{written, keyInRoute}},
			Check: holdsItsSecret,
		}, {
			Name: "the Warning about a copy hides no mistake",
			Prepare: steps(copiedEarlier, earlierRole,
				route("certlet.io/issuer: certlet-ca, certlet.io/certificate-spec: 'duration: soon'", edge)),
			Want: controllertest.Want{Problem: "InvalidAnnotation", Writes: []string{patch}, Events: []string{"Warning InvalidAnnotation"}},
		}},
	}.Run(t)
}

func TestTheRoutersAccessOutlastsCertletAndGoesWithTheRoute(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		putRoute(s.Scene, asks, "shop.test", edge)
		s.Pass(10 * time.Minute)
		isLinked(s.Scene)
		s.Quietly(s.Restart)

		plan := s.Succeeds("purge")
		s.ExpectText(plan, secretName)
		if strings.Contains(plan, accessName) {
			s.T.Errorf("purge would take the router's access away:\n%s", plan)
		}

		routes := dynamic.NewForConfigOrDie(s.API.Config(memoryapi.Superuser())).Resource(memoryapi.Routes.GroupVersionResource())
		s.Must(routes.Namespace(controllertest.Namespace).Delete(s.Context(), "shop", metav1.DeleteOptions{}))
		if routerBinding(s.Scene) != nil || memoryapi.Get[*rbacv1.Role](s.API, controllertest.Namespace, accessName) != nil {
			s.T.Error("the router's access has outlasted the Route")
		}
	}, "--controllers=*,routes")
}
