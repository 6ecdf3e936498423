package status

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/storage"
)

// skewMeter reads the API server's clock, since a Lease lasts only seconds and the user's may be off by more.
type skewMeter struct {
	next http.RoundTripper
	skew *atomic.Int64
}

func (m skewMeter) RoundTrip(req *http.Request) (*http.Response, error) {
	response, err := m.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		m.skew.Store(int64(time.Until(date)))
	}
	return response, nil
}

func (s *Survey) readLeases(ctx context.Context) error {
	leases, err := s.leases(ctx)
	if apierrors.IsForbidden(err) {
		s.unchecked.Insert("you may not read the Lease, so whether certlet is running was not checked")
		return nil
	}
	s.leading, s.noLeases = sets.New[string](), len(leases) == 0
	for i := range leases {
		s.leading.Insert(daemon.LeaderControllers(&leases[i], s.now)...)
		if renewed := leases[i].Spec.RenewTime; renewed != nil && diag.SetByCertlet(&leases[i]) {
			s.lastRun = dates.Latest(s.lastRun, renewed.Time)
		}
	}
	return err
}

func (s *Survey) leases(ctx context.Context) ([]coordinationv1.Lease, error) {
	client := s.Client.CoordinationV1().Leases(s.Name)
	if list, err := client.List(ctx, metav1.ListOptions{}); err == nil {
		return list.Items, nil
	} else if !apierrors.IsForbidden(err) {
		return nil, err
	}
	// certlet's own ServiceAccount may get its Lease, and no more.
	instances := sets.New[string]()
	for _, obj := range s.all {
		instances.Insert(obj.Status().Instance)
	}
	if instances.Delete(""); len(instances) == 0 {
		instances.Insert(names.DefaultInstance)
	}
	var leases []coordinationv1.Lease
	for name := range instances {
		if lease, err := client.Get(ctx, name, metav1.GetOptions{}); err == nil {
			leases = append(leases, *lease)
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return leases, nil
}

// checkLeader says so if no certlet looks after obj.
func (s *Survey) checkLeader(obj *objects.Object) (absent string) {
	controller := obj.ID.Kind.Controller()
	switch {
	case s.leading == nil || s.leading.Has(controller):
		return ""
	case obj.Status().NoLease, obj.CertManagers && obj.Served && s.noLeases:
		s.unchecked.Insert("certlet has no leader election, so whether it is running was not checked")
		return ""
	case obj.Status().Schedule != "":
		return s.checkSchedule(obj.Status().Schedule)
	case len(s.leading) > 0:
		return fmt.Sprintf("no certlet leads that runs the %s controller; add it to --controllers", controller)
	}
	return fmt.Sprintf("no certlet leads in namespace %s; see why with: kubectl get -n %[1]s pods -l app.kubernetes.io/name=certlet", s.Name)
}

// lateRun is how long a CronJob's pod may take to start.
const lateRun = 15 * time.Minute

// checkSchedule is checkLeader for a certlet that runs as a CronJob.
func (s *Survey) checkSchedule(text string) (absent string) {
	if schedule, err := objects.ParseSchedule(text); err == nil && s.now.Before(schedule.Next(s.lastRun).Add(lateRun)) {
		return ""
	}
	return fmt.Sprintf("certlet has missed a run on its schedule %.60q; see why with: "+
		"kubectl get -n %s cronjobs,jobs -l app.kubernetes.io/name=certlet", text, s.Name)
}

// secretOf returns the name of the Secret that an object needs in order to be Ready, or "".
func secretOf(obj *objects.Object) string {
	switch {
	case obj.Certificate != nil:
		return obj.Certificate.SecretName
	case obj.Kubeconfig != nil:
		return obj.Kubeconfig.SecretName
	case obj.Bundle != nil && obj.Bundle.Target.Secret != nil:
		return obj.Bundle.Target.Secret.Name
	case obj.Issuer != nil:
		return obj.Issuer.KeySecret()
	}
	return ""
}

// checkResult says what is missing of an object's Secret or ConfigMap.
func (s *Survey) checkResult(ctx context.Context, obj *objects.Object) (missing string, err error) {
	target := "Secret " + secretOf(obj)
	if obj.Bundle != nil && obj.Bundle.Target.ConfigMap != nil {
		target, ref := obj.Bundle.Target.String(), obj.Bundle.Target.ConfigMap
		cm, err := s.Client.CoreV1().ConfigMaps(s.Name).Get(ctx, ref.Name, metav1.GetOptions{})
		if err == nil && cm.Data[ref.Key] == "" {
			return target + " has no " + ref.Key, nil
		}
		return s.unreadable(target, err)
	} else if secretOf(obj) == "" {
		return "", nil
	}
	secret := s.secrets[secretOf(obj)]
	if secret == nil {
		if secret, err = s.Client.CoreV1().Secrets(s.Name).Get(ctx, secretOf(obj), metav1.GetOptions{}); err != nil {
			return s.unreadable(target, err)
		}
	}
	return lacks(obj, secret, s.now), nil
}

func (s *Survey) unreadable(target string, err error) (missing string, _ error) {
	switch kind, _, _ := strings.Cut(target, " "); {
	case apierrors.IsNotFound(err):
		return target + " does not exist", nil
	case apierrors.IsForbidden(err):
		s.unchecked.Insert(fmt.Sprintf("you may not read %ss, so they were not checked", kind))
		return "", nil
	}
	return "", err
}

func lacks(obj *objects.Object, secret *corev1.Secret, now time.Time) string {
	var key string
	switch {
	case obj.Certificate != nil:
		if stored := storage.ReadTLS(secret); stored.Pair == nil {
			return fmt.Sprintf("in Secret %s, %v", secret.Name, stored.Unusable)
		} else if now.After(stored.Cert.NotAfter) {
			return fmt.Sprintf("the certificate in Secret %s has expired", secret.Name)
		}
		return ""
	case obj.Bundle != nil:
		key = obj.Bundle.Target.Secret.Key
	case obj.Kubeconfig != nil:
		key = names.KubeconfigKey
	default:
		return ""
	}
	if len(secret.Data[key]) == 0 {
		return fmt.Sprintf("Secret %s has no %s", secret.Name, key)
	}
	return ""
}
