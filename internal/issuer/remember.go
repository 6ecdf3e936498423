package issuer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/daemon/observe"
	"github.com/certlet/certlet/internal/diag"
	"github.com/certlet/certlet/internal/trust"
	"github.com/certlet/certlet/pkg/controllers"
)

// sightings are the policies that this replica has seen on credentials. An annotation can come and go before any sync runs.
type sightings struct {
	mu   sync.Mutex
	last map[string]sighting
	// unlinked are the guarded Secrets that have changed since their CAs were last noted. Each has a count of its changes.
	unlinked map[string]int
}

type sighting struct {
	text  string
	since time.Time
}

// watch has each change of a Secret noted before the next sync can read it.
func (p *Policies) watch() {
	p.last = map[string]sighting{}
	p.unlinked = map[string]int{}
	p.env.Secrets.OnChange(func(secret metav1.Object) {
		if text, stated := secret.GetAnnotations()[names.PolicyAnnotation]; stated {
			p.see(secretSource(secret.GetName()), text)
		}
		if p.isOrWasGuarded(secret) {
			p.markUnlinked(secret.GetName())
		}
	})
	p.book.Guards.OnChange(func(name string) {
		known, _ := p.book.Guards.Named(context.Background(), name)
		if secret, isSecret := secretIn(known.Credential); isSecret {
			p.markUnlinked(secret)
		}
	})
}

func (p *Policies) see(source, text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last, seen := p.last[source]; !seen || last.text != text {
		p.last[source] = sighting{text: text, since: trust.After(p.env.Clock.Now(), last.since)}
	}
}

func (p *Policies) sighting(source string) (sighting, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	last, seen := p.last[source]
	return last, seen
}

func (p *Policies) markUnlinked(secret string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unlinked[secret]++
}

func (p *Policies) isOrWasGuarded(secret metav1.Object) bool {
	source := secretSource(secret.GetName())
	_, seen := p.sighting(source)
	_, restored := secret.GetAnnotations()[names.RestoredPolicyAnnotation]
	_, recorded := p.book.Guards.Get(context.Background(), trust.Guard{Credential: source})
	return seen || restored || recorded
}

// lastPolicy returns the text of the policy that a credential has, or last had. A live policy takes precedence over one from a backup.
func (p *Policies) lastPolicy(ctx context.Context, source string, found credential) (text string, known bool) {
	recorded, _ := p.book.Guards.Get(ctx, trust.Guard{Credential: source})
	last, seen := p.sighting(source)
	switch {
	case found.stated:
		return found.text, true
	case seen && !last.since.Before(recorded.Since):
		return last.text, true
	case found.restored != nil && recorded.Since.IsZero():
		return *found.restored, true
	}
	return recorded.Policy, recorded.Stated
}

// linkNewKeys notes which CAs the guarded Secrets hold. A CA below one of them must never find that out too late, so whoever
// looks up a policy does this first. There is nothing to do unless such a Secret has changed.
func (p *Policies) linkNewKeys(ctx context.Context) error {
	p.mu.Lock()
	unlinked := maps.Clone(p.unlinked)
	p.mu.Unlock()

	unobserved := observe.Ignore(ctx)
	for secret, changes := range unlinked {
		found, err := p.secrets.Get(unobserved, secret)
		if err != nil {
			return err
		}
		facts := trust.Guard{Credential: secretSource(secret)}
		for _, ca := range found.cas {
			facts.CAs = append(facts.CAs, trust.GuardedCAOf(ca))
		}
		if len(facts.CAs) > 0 {
			p.book.Guards.Learn(facts)
		}

		p.mu.Lock()
		if p.unlinked[secret] == changes {
			delete(p.unlinked, secret)
		}
		p.mu.Unlock()
	}
	return nil
}

// GuardedSecrets is a Source of the names of the Secrets that have a policy, or have had one.
func (p *Policies) GuardedSecrets(add func(secret string)) error {
	p.env.Secrets.OnChange(func(secret metav1.Object) {
		if p.isOrWasGuarded(secret) {
			add(secret.GetName())
		}
	})
	return nil
}

// Remember records the policy of a Secret, whether or not an Issuer names it. If a restore has brought a policy, Remember
// makes that the Secret's policy, unless there is a live one. It returns a text for a Warning if the two differ.
func (p *Policies) Remember(ctx context.Context, name string) (difference string, _ error) {
	source := secretSource(name)
	if err := p.linkNewKeys(ctx); err != nil {
		return "", err
	}
	found, err := p.secrets.Get(ctx, name)
	if err != nil {
		return "", err
	}
	text, err := p.record(ctx, source, found)
	if err != nil || found.restored == nil {
		return "", err
	}

	secret, err := p.env.Secrets.Get(ctx, name)
	if secret == nil || secret.ResourceVersion != found.version {
		// The change will bring another sync.
		return "", err
	}
	secret = secret.DeepCopy()
	delete(secret.Annotations, names.RestoredPolicyAnnotation)
	secret.Annotations[names.PolicyAnnotation] = text
	if err := p.env.Secrets.Edit(ctx, secret); err != nil {
		return "", err
	}
	return describeDifference(source, text, found), nil
}

// record stores the policy that is in force on a credential, if it has ever had one, and returns its text.
func (p *Policies) record(ctx context.Context, source string, found credential) (string, error) {
	text, known := p.lastPolicy(ctx, source, found)
	recorded, _ := p.book.Guards.Get(ctx, trust.Guard{Credential: source})
	// A policy from a backup has no date. It gets one once the credential shows it, so that it stands against the next backup.
	needsDate := found.stated && recorded.Since.IsZero()
	if !known || (recorded.Stated && recorded.Policy == text && !needsDate) {
		return text, nil
	}
	last, _ := p.sighting(source)
	facts := trust.Guard{Credential: source, Policy: text, Stated: true, Since: trust.After(p.env.Clock.Now(), recorded.Since, last.since)}
	return text, p.book.Guards.AddOrLearn(ctx, daemon.AsLeader, facts)
}

func describeDifference(source, live string, found credential) string {
	if found.restored == nil || strings.TrimSpace(*found.restored) == strings.TrimSpace(live) {
		return ""
	}
	onlyIn := func(text, other string) string {
		lines := slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return slices.Contains(strings.Split(other, "\n"), line) })
		return diag.Truncate(strings.Join(strings.Fields(strings.Join(lines, " ")), " "), 300)
	}
	return fmt.Sprintf("a backup has brought another policy for %s, and the live one stands; to use the backup's, set %s to it. "+
		"Only in the live policy: %q. Only in the backup: %q",
		source, names.PolicyAnnotation, onlyIn(live, *found.restored), onlyIn(*found.restored, live))
}

// Report records the policies of an Issuer, and tells users of one that cannot be read, or that its credential no longer shows.
// Those are only warnings, since the Issuer's roots and CRLs are published all the same.
func (p *Policies) Report(ctx context.Context, issuer *spec.Issuer, report *objects.Report) error {
	for source, g := range p.guards(ctx, p.credentialsOf(issuer)) {
		if problem := controllers.AsProblem(g.err); problem != nil {
			report.Degraded(problem.Reason, problem.Message)
		} else if g.err != nil {
			return g.err
		}
		if g.remembered && !p.showsRestored(ctx, source) {
			report.Degraded("PolicyRemembered", p.explainRemembered(ctx, source))
		}
	}
	// No watch shows a change to a ServiceAccount, so its policy is recorded here.
	for _, source := range p.credentialsOf(issuer) {
		if isAccount(source) {
			found := p.read(ctx, source)
			text, err := p.record(ctx, source, found)
			if err != nil {
				return err
			}
			if difference := describeDifference(source, text, found); difference != "" {
				report.Degraded(RestoredPolicyDiffers, difference+". Then remove the annotation "+names.RestoredPolicyAnnotation)
			}
		}
	}
	return nil
}

// RestoredPolicyDiffers is the reason of the Warning that a backup has brought another policy than the live one.
const RestoredPolicyDiffers = "RestoredPolicyDiffers"

func (p *Policies) explainRemembered(ctx context.Context, source string) string {
	lift := p.annotateCommand(source, names.PolicyAnnotation, "none")
	if secret, isSecret := secretIn(source); isSecret && p.env.Secrets.Version(ctx, secret) == "" {
		lift = fmt.Sprintf("kubectl create -n %s secret generic %s, and %s", p.env.Namespace, secret, lift)
	}
	return fmt.Sprintf("%s no longer has the annotation %s, so its last policy stays in force, which is in Secret %s; "+
		"put the annotation back or, to lift the policy: %s",
		source, names.PolicyAnnotation, p.book.Guards.Name(trust.Guard{Credential: source}), lift)
}

// showsRestored reports whether the policy in force on a credential is the one that a backup has put there.
func (p *Policies) showsRestored(ctx context.Context, source string) bool {
	found := p.read(ctx, source)
	text, _ := p.lastPolicy(ctx, source, found)
	return found.restored != nil && *found.restored == text
}
