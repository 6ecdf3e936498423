package create

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/cli/manifests"
	"github.com/certlet/certlet/internal/cli/status"
	"github.com/certlet/certlet/internal/cli/validate"
)

// fieldManager is not names.FieldManager, because backup and purge take what has that manager for the daemon's own work.
const fieldManager = "certlet-create"

// Write creates what the Plan holds, and says so on out. It first checks all that it can, so that a mistake leaves nothing behind.
// It leaves alone what already is as planned, so a command that was cut short can be repeated.
func (p *Plan) Write(ctx context.Context, n *status.Namespace, out io.Writer) error {
	live, err := n.Objects(ctx)
	if err != nil {
		return err
	}
	existing, err := p.readGuard(ctx, n)
	if err != nil {
		return err
	}
	if err := p.check(ctx, n, live, existing); err != nil {
		return fmt.Errorf("nothing was created: %w", err)
	}

	options := metav1.CreateOptions{FieldManager: fieldManager}
	if existing.otherRules != "" {
		if _, err := fmt.Fprintf(out, "Secret/%s has these rules already, and also keeps:%s\n", p.guard.Name, existing.otherRules); err != nil {
			return err
		}
	}
	if p.guard != nil && !existing.exists {
		if _, err := n.Client.CoreV1().Secrets(n.Name).Create(ctx, p.guard, options); err != nil {
			return fmt.Errorf("nothing was created, since the policy needs a Secret: %w", err)
		}
		if _, err := fmt.Fprintf(out, "Secret/%s created, with the policy\n", p.guard.Name); err != nil {
			return err
		}
	}
	for _, cm := range p.configMaps {
		id := objects.FromConfigMap(cm).ID
		outcome := "exists already, with this spec"
		if live[id] == nil {
			outcome = "created"
			if _, err := n.Client.CoreV1().ConfigMaps(n.Name).Create(ctx, cm, options); err != nil {
				return fmt.Errorf("%s was not created: %w", id, err)
			}
		}
		if _, err := fmt.Fprintln(out, id, outcome); err != nil {
			return err
		}
	}
	return nil
}

// ConfigMapNames returns the names of the ConfigMaps that hold the Plan's objects.
func (p *Plan) ConfigMapNames() (all []string) {
	for _, cm := range p.configMaps {
		all = append(all, cm.Name)
	}
	return all
}

// check returns why the Plan does not fit into the namespace.
func (p *Plan) check(ctx context.Context, n *status.Namespace, live status.Objects, guard existingGuard) error {
	var newCA *objects.Object
	for _, cm := range p.configMaps {
		obj := objects.FromConfigMap(cm)
		if other := live[obj.ID]; other != nil && other.SpecHash != obj.SpecHash {
			return fmt.Errorf("%s exists already, with another spec; choose another name or, to change it, add: "+
				"--dry-run -o yaml | kubectl apply -f -%s", obj.ID, guard.describeLoss())
		}
		if err := p.checkIssuers(obj, live); err != nil {
			return err
		}
		if obj.Certificate != nil && p.ID.Kind == objects.Issuer {
			newCA = obj
		}
	}
	if err := p.checkPolicies(ctx, n, live); err != nil {
		return err
	}
	if newCA != nil {
		if err := checkSecretIsFree(ctx, n, newCA); err != nil {
			return err
		}
	}
	if guard.exists && !guard.hasWantedRules {
		annotate := annotateCommand("-n "+n.Name+" secret/"+p.guard.Name, p.guard.Annotations[names.PolicyAnnotation])
		return fmt.Errorf("the Secret %s exists already, without this policy; choose another name or, to set its policy, run:\n%s%s",
			p.guard.Name, annotate, guard.describeLoss())
	}
	return nil
}

// checkIssuers fails if an object names an Issuer that neither exists nor is planned.
func (p *Plan) checkIssuers(obj *objects.Object, live status.Objects) error {
	for _, name := range obj.Issuers() {
		id := objects.ID{Kind: objects.Issuer, Name: name}
		if id == objects.BuiltinIssuer || live[id] != nil || slices.Contains(p.ConfigMapNames(), id.ConfigMapName()) {
			continue
		}
		meant, err := live.Resolve(name, objects.Issuer)
		if err != nil {
			return fmt.Errorf("%w\nTo make an Issuer, see certlet create issuer --help", err)
		}
		return fmt.Errorf("there is no %s; a spec names the Issuer itself, which is %s", id, meant.ID.Name)
	}
	return nil
}

// checkSecretIsFree keeps a new Issuer from signing with some other key that is in the Secret of its CA.
func checkSecretIsFree(ctx context.Context, n *status.Namespace, ca *objects.Object) error {
	secret, err := n.SecretIfReadable(ctx, ca.Certificate.SecretName)
	if err != nil || secret == nil || len(secret.Data) == 0 || secret.Annotations[names.CertificateNameAnnotation] == ca.ID.Name {
		return err
	}
	return fmt.Errorf("the Secret %s is in use; choose another with --secret-name or, to sign with the CA in it, give just --ca-secret=%[1]s",
		secret.Name)
}

// checkPolicies does what certlet validate would, with the namespace's Issuers and their Secrets for its files.
// The daemon has the last word, since it also knows the policies that this user cannot read.
func (p *Plan) checkPolicies(ctx context.Context, n *status.Namespace, live status.Objects) error {
	surroundings, err := issuersAndPolicies(ctx, n, live)
	if err != nil {
		return err
	}
	planned := p.Manifests(n.Name)
	var text bytes.Buffer
	if err := manifests.Print(&text, append(surroundings, planned...)); err != nil {
		return err
	}
	all, err := documents.Read(&text)
	if err != nil {
		return err
	}

	policies := validate.NewPolicies(all)
	for _, obj := range all[len(all)-len(planned):] {
		if _, err := policies.Check(obj); err != nil {
			return err
		}
	}
	return nil
}

// issuersAndPolicies returns the Issuers, the Certificates of their CAs, and the metadata of their Secrets.
func issuersAndPolicies(ctx context.Context, n *status.Namespace, live status.Objects) (all []runtime.Object, _ error) {
	var secrets []string
	err := n.EachConfigMap(ctx, names.KindLabel, func(cm *corev1.ConfigMap) {
		obj := objects.FromConfigMap(cm)
		counts := live[obj.ID] != nil && live[obj.ID].Name == cm.Name
		if counts && obj.Issuer != nil {
			secrets = append(secrets, obj.Issuer.Credentials().Secrets...)
		}
		if counts && (obj.Issuer != nil || (obj.Certificate != nil && obj.Certificate.IsCA)) {
			cm.ManagedFields = nil
			all = append(all, cm)
		}
	})
	if err != nil {
		return nil, err
	}

	for _, name := range secrets {
		secret, err := n.SecretIfReadable(ctx, name)
		if err != nil {
			return nil, err
		}
		if secret != nil {
			all = append(all, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: n.Name, Name: name, Annotations: secret.Annotations}})
		}
	}
	return all, nil
}
