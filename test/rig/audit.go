package rig

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/test/controlplane"
)

// quietSpell is how long certlet must write nothing to count as settled. It outlasts a status that is held back.
const quietSpell = objects.WaitingDelay + 700*time.Millisecond

// Requests returns all that the instance has asked of the API server.
func (i *Instance) Requests() []controlplane.Request {
	user := "system:serviceaccount:" + i.team.Namespace + ":" + i.Name
	return slices.DeleteFunc(Must(Cluster.AuditOf(user)), func(r controlplane.Request) bool {
		return !strings.HasPrefix(r.UserAgent, "certlet/")
	})
}

// Writes returns its writes, but for the Lease.
func (i *Instance) Writes() []controlplane.Request {
	return slices.DeleteFunc(i.Requests(), func(r controlplane.Request) bool { return !r.IsWrite() || r.Resource == "leases" })
}

// Settle waits until the instance has stopped writing, and returns how many writes it has made.
func (i *Instance) Settle() int {
	i.team.Helper()
	writes, since := len(i.Writes()), time.Now()
	i.team.Eventually(func() error {
		time.Sleep(quietSpell / 10)
		all := i.Writes()
		if len(all) != writes {
			writes, since = len(all), time.Now()
		}
		if time.Since(since) < quietSpell {
			return fmt.Errorf("certlet keeps writing; last: %v", all[max(writes-1, 0):])
		}
		return nil
	})
	return writes
}

// Quiet fails the test if the instance writes while, or soon after, do runs.
func (i *Instance) Quiet(do func()) {
	i.team.Helper()
	before := i.Settle()
	do()
	if i.Settle() != before {
		i.team.Errorf("certlet had nothing to do, and wrote: %v", i.Writes()[before:])
	}
}

// Confidential has the test fail if text shows in a log, an Event or a ConfigMap.
func (t *Team) Confidential(text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.secrets = append(t.secrets, text)
}

// Public adds text, such as an earlier status, to what is searched.
func (t *Team) Public(text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.public.WriteString(text)
}

// ConfidentialIn is Confidential for the keys and the token in a Secret.
func (t *Team) ConfidentialIn(secret *corev1.Secret) {
	for _, value := range secret.Data {
		if block, _ := pem.Decode(value); block != nil && strings.HasSuffix(block.Type, "PRIVATE KEY") && len(block.Bytes) >= 48 {
			t.Confidential(base64.StdEncoding.EncodeToString(block.Bytes[:48]))
		}
	}
	if token := secret.Data["token"]; len(token) > 16 {
		t.Confidential(string(token))
	}
}

func (t *Team) finish() {
	instances := map[*Instance]bool{}
	var said strings.Builder
	// The newest, and any that may have had a part in how the test ended.
	var telling []*Replica
	for i, r := range t.replicas {
		if i >= len(t.replicas)-2 || !r.Exited() {
			telling = append(telling, r)
		}
		r.Stop()
		instances[r.Instance] = true
		said.WriteString(r.Log())
	}
	for _, symptom := range []string{"a bug in certlet", "panic:", "fatal error:", "DATA RACE"} {
		if strings.Contains(said.String(), symptom) {
			t.Errorf("a log holds %q", symptom)
		}
	}
	for i := range instances {
		i.checkRequests()
	}
	said.WriteString(t.public.String())
	t.checkNothingLeaked(&said)
	if t.Failed() {
		for _, r := range telling {
			log := r.Log()
			t.Logf("log of %s:\n%s", r.Name, log[max(len(log)-4000, 0):])
		}
	}
}

func (i *Instance) checkRequests() {
	granted := strings.Contains(i.RBAC, "kind: ClusterRoleBinding")
	for _, r := range i.Requests() {
		if r.Code == http.StatusForbidden && !i.team.Refusals {
			i.team.Errorf("the API server refused: %s", r)
		}
		if r.Leaves(i.team.Namespace) && (!granted || r.Namespace != "") {
			i.team.Errorf("a request left the namespace: %s", r)
		}
	}
}

func (t *Team) checkNothingLeaked(said *strings.Builder) {
	ctx, core := context.Background(), Cluster.Client.CoreV1()
	for _, event := range Must(core.Events(t.Namespace).List(ctx, metav1.ListOptions{})).Items {
		said.WriteString(event.Message)
	}
	for _, cm := range Must(core.ConfigMaps(t.Namespace).List(ctx, metav1.ListOptions{})).Items {
		fmt.Fprint(said, cm.Annotations, cm.Data)
	}
	secrets := Must(core.Secrets(t.Namespace).List(ctx, metav1.ListOptions{Limit: 200})).Items
	for _, secret := range secrets {
		t.ConfidentialIn(&secret)
	}
	for _, secret := range slices.Compact(slices.Sorted(slices.Values(t.secrets))) {
		if strings.Contains(said.String(), secret) {
			t.Errorf("a key or token shows in a log, an Event or a ConfigMap: %.12s...", secret)
		}
	}
}
