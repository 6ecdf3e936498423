package purge

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/cli/status"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/issuer/acme"
)

var (
	leases      = kind{"Lease", coordinationv1.SchemeGroupVersion.WithResource("leases")}
	secrets     = kind{"Secret", corev1.SchemeGroupVersion.WithResource("secrets")}
	configMaps  = kind{"ConfigMap", corev1.SchemeGroupVersion.WithResource("configmaps")}
	deployments = kind{"Deployment", appsv1.SchemeGroupVersion.WithResource("deployments")}
	cronJobs    = kind{"CronJob", batchv1.SchemeGroupVersion.WithResource("cronjobs")}

	// made are the other kinds that certlet creates: for Kubeconfigs, and for challenges.
	made = []kind{
		{"RoleBinding", rbacv1.SchemeGroupVersion.WithResource("rolebindings")},
		{"Role", rbacv1.SchemeGroupVersion.WithResource("roles")},
		{"ServiceAccount", corev1.SchemeGroupVersion.WithResource("serviceaccounts")},
		{"Service", corev1.SchemeGroupVersion.WithResource("services")},
		{"Ingress", networkingv1.SchemeGroupVersion.WithResource("ingresses")},
		{"HTTPRoute", schema.GroupVersionResource{Group: "gateway.networking.k8s.io", Version: "v1", Resource: "httproutes"}},
		{"Route", schema.GroupVersionResource{Group: "route.openshift.io", Version: "v1", Resource: "routes"}},
	}
	workloads = []kind{
		deployments,
		{"StatefulSet", appsv1.SchemeGroupVersion.WithResource("statefulsets")},
		{"DaemonSet", appsv1.SchemeGroupVersion.WithResource("daemonsets")},
	}
)

// Find returns the plan for a namespace. keys is the value of --keys. Find changes nothing.
func Find(ctx context.Context, n *status.Namespace, keys bool) (*Plan, error) {
	p := &Plan{namespace: n, keys: keys, owners: sets.New[types.UID]()}

	// The steps run in the order in which they are found. Secrets come before ConfigMaps, because deleting a ConfigMap
	// changes the Secrets that it owns.
	searches := []func(context.Context) error{p.findLeases, p.findInstallation, p.findMade, p.findSecrets, p.findConfigMaps, p.findWorkloads}
	for _, find := range searches {
		if err := find(ctx); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *Plan) note(format string, args ...any) {
	if note := diag.Plain(fmt.Sprintf(format, args...)); !slices.Contains(p.Notes, note) {
		p.Notes = append(p.Notes, note)
	}
}

// list returns nothing for a kind that the cluster lacks, or that the user may not list. The second case gets a note.
func (p *Plan) list(ctx context.Context, k kind, selector string) ([]metav1.PartialObjectMetadata, error) {
	list, err := p.namespace.Metadata(k.resource).List(ctx, metav1.ListOptions{LabelSelector: selector})
	switch {
	case err == nil:
		return list.Items, nil
	case apierrors.IsNotFound(err):
		return nil, nil
	case apierrors.IsForbidden(err):
		p.note("you may not list %s, so they were not checked", k.resource.GroupResource())
		return nil, nil
	}
	return nil, err
}

func (p *Plan) findLeases(ctx context.Context) error {
	list, err := p.namespace.Client.CoordinationV1().Leases(p.namespace.Name).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("finding out whether a certlet still runs: %w", err)
	}
	for _, lease := range list.Items {
		if !diag.SetByCertlet(&lease) {
			continue
		}
		p.steps = append(p.steps, step{action: Delete, kind: leases, object: lease.ObjectMeta, what: "for leader election"})
		if _, held := daemon.LeaderOf(&lease, p.namespace.Now()); held {
			p.Running = "a certlet holds the Lease " + lease.Name
		}
	}
	return nil
}

// findInstallation finds a certlet that holds no Lease at the moment, but is installed and would start again.
func (p *Plan) findInstallation(ctx context.Context) error {
	for _, k := range []kind{deployments, cronJobs} {
		found, err := p.list(ctx, k, names.Installed)
		if err != nil {
			return err
		}
		if len(found) > 0 {
			p.Running = fmt.Sprintf("certlet is installed as the %s %s", k.name, found[0].Name)
		}
	}
	return nil
}

func (p *Plan) findMade(ctx context.Context) error {
	for _, k := range made {
		found, err := p.list(ctx, k, names.ManagedLabel)
		if err != nil {
			return err
		}
		for _, obj := range found {
			// Anyone can copy the label, so the managed fields must show that certlet wrote the object.
			kubeconfig := obj.Annotations[names.KubeconfigAnnotation]
			switch {
			case kubeconfig != "" && diag.SetByCertlet(&obj):
				p.steps = append(p.steps, step{action: Delete, kind: k, object: obj.ObjectMeta, what: "the access of Kubeconfig/" + kubeconfig})
			case diag.SetByCertlet(&obj, "metadata", "labels", names.ManagedLabel):
				p.steps = append(p.steps, step{action: Delete, kind: k, object: obj.ObjectMeta, what: "made by certlet"})
			}
		}
	}
	return nil
}

func (p *Plan) findSecrets(ctx context.Context) error {
	left, err := p.findLeft(ctx)
	if err != nil {
		return err
	}
	return p.namespace.EachSecret(ctx, names.ManagedLabel, func(secret *corev1.Secret) {
		s := stepForSecret(secret, p.keys)
		if stays := left.subjectOf(ctx, secret); stays != "" && s.action == Delete {
			s.action = Keep
			s.what += "; stays for as long as " + stays + " does"
		}
		p.steps = append(p.steps, s)

		if s.action != Delete {
			for _, owner := range secret.OwnerReferences {
				p.owners.Insert(owner.UID)
			}
		}

		if challenge := acme.ReadChallenge(secret); challenge != nil && !challenge.Begun.IsZero() {
			p.noteChallenge(challenge)
		}
	})
}

// noteChallenge tells the user what to remove by hand, since only the daemon can clean up after a challenge.
func (p *Plan) noteChallenge(challenge *acme.Challenge) {
	http01 := challenge.Solver.HTTP01
	switch {
	case http01 == nil:
		p.note("a challenge was under way; remove the TXT record %s by hand", challenge.FQDN)
	case http01.Ingress != nil && http01.Ingress.Name != "":
		p.note("a challenge was under way; remove the path /.well-known/acme-challenge/ from Ingress %s by hand", http01.Ingress.Name)
	}
}

func (p *Plan) findConfigMaps(ctx context.Context) error {
	return p.namespace.EachConfigMap(ctx, "", func(cm *corev1.ConfigMap) {
		if s, found := stepForConfigMap(cm); found {
			p.steps = append(p.steps, s)
		}
		if objects.FromConfigMap(cm).Status().NoLease {
			p.note("certlet ran without leader election, so no Lease tells whether it still does; see that it is stopped")
		}
	})
}

func (p *Plan) findWorkloads(ctx context.Context) error {
	for _, k := range workloads {
		found, err := p.list(ctx, k, "")
		if err != nil {
			return err
		}
		for _, obj := range found {
			if !metav1.HasAnnotation(obj.ObjectMeta, names.RunningAnnotation) {
				continue
			}
			// certlet's annotation in the pod template stays, since removing it would restart the pods.
			p.steps = append(p.steps, step{
				action: Edit,
				kind:   k,
				object: obj.ObjectMeta,
				what:   "yours; loses the annotation " + names.RunningAnnotation,
				remove: removal{annotations: []string{names.RunningAnnotation, names.ReplacingAnnotation}},
			})
		}
	}
	return nil
}
