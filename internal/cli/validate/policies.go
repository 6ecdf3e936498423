package validate

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/clusterdomain"
	"github.com/certlet/certlet/internal/issuer/policy"
)

// Policies checks Certificates, Services and Ingresses against the policies that are in the same files.
type Policies struct {
	credentials map[place]documents.Node
	issuers     map[place]*spec.Issuer
	// signers has, for the Secret of each CA Certificate, the name of the Issuer that signs it.
	signers map[place]string
	// cas has the CAs whose certificates are in the files, by namespace.
	cas map[string][]*storedCA
	// inAnyNamespace holds the name of each credential that has a policy, whatever its namespace.
	inAnyNamespace sets.Set[string]
}

type place struct{ namespace, name string }

// NewPolicies finds the credentials, Issuers and CAs among all.
func NewPolicies(all []documents.Node) *Policies {
	p := &Policies{
		credentials:    map[place]documents.Node{},
		issuers:        map[place]*spec.Issuer{},
		signers:        map[place]string{},
		cas:            map[string][]*storedCA{},
		inAnyNamespace: sets.New[string](),
	}
	for _, obj := range all {
		parsed, _ := read(obj)
		switch {
		case isCredential(obj):
			p.addCredential(obj)
		case parsed == nil:
		case parsed.Issuer != nil:
			p.issuers[place{obj.Namespace(), parsed.ID.Name}] = parsed.Issuer
		case parsed.Certificate != nil && parsed.Certificate.IsCA:
			p.signers[place{obj.Namespace(), "Secret/" + parsed.Certificate.SecretName}] = parsed.Certificate.IssuerRef.Name
		}
	}
	return p
}

func (p *Policies) addCredential(obj documents.Node) {
	p.credentials[place{obj.Namespace(), obj.Name()}] = obj
	if found, _ := policyOn(obj, clusterdomain.Default); found != nil {
		p.inAnyNamespace.Insert(obj.Name())
	}
	if ca := readCA(obj); ca != nil {
		p.cas[obj.Namespace()] = append(p.cas[obj.Namespace()], ca)
	}
}

func isCredential(obj documents.Node) bool {
	kind := obj.Get("kind").Text()
	return kind == "Secret" || kind == "ServiceAccount"
}

// policyOn returns the policy on a Secret or ServiceAccount. It returns nil if there is none, or if the policy has variables.
func policyOn(credential documents.Node, clusterDomain string) (*policy.Policy, error) {
	annotations := credential.Get("metadata", "annotations").Strings()
	if len(documents.Variables(annotations[names.PolicyAnnotation])) > 0 {
		return nil, nil
	}

	namespace := documents.ReplaceVariables(cmp.Or(credential.Namespace(), "default"), spec.StandIn)
	return policy.Read(credential.Name(), annotations, policy.Scope{Namespace: namespace, ClusterDomain: clusterDomain})
}

// Check returns an error if a policy would refuse obj. The notes say what a policy would change, or why it was not checked.
func (p *Policies) Check(obj documents.Node) (notes []string, _ error) {
	requests, err := requestsOf(obj)
	if err != nil {
		return nil, err
	}

	for _, asked := range requests {
		for _, issuerName := range asked.issuers {
			more, err := p.check(asked, obj.Namespace(), issuerName)
			if err != nil {
				return nil, err
			}
			for _, note := range more {
				if note != "" && !slices.Contains(notes, note) {
					notes = append(notes, note)
				}
			}
		}
	}
	return notes, nil
}

// check judges a request as one Issuer would. Some of the notes may be empty.
func (p *Policies) check(asked request, namespace, issuerName string) (notes []string, _ error) {
	issuer := p.issuer(namespace, issuerName)
	if issuer == nil {
		return nil, nil
	}
	policies, notes, err := p.binding(namespace, clusterDomainOf(asked), issuer)
	if err != nil || len(policies) == 0 {
		return notes, err
	}

	allowed, err := policy.Admit(policies, policy.Request{Request: asked.Request, Issuer: issuer, Optional: asked.optional})
	if err != nil {
		return nil, err
	}
	return append(notes, asked.unknown, policy.Changes(asked.Request, allowed)), nil
}

// clusterDomainOf guesses the cluster's domain from a request's names, since no file tells it.
func clusterDomainOf(asked request) string {
	for _, name := range asked.DNSNames {
		if _, domain, isInCluster := strings.Cut(name, ".svc."); isInCluster {
			return domain
		}
	}
	return clusterdomain.Default
}

// binding returns the policies that bind an Issuer, and a note for each further one that cannot be applied.
func (p *Policies) binding(namespace, clusterDomain string, issuer *spec.Issuer) (policies []*policy.Policy, notes []string, _ error) {
	for _, source := range p.sourcesOf(namespace, issuer) {
		credential, found := p.credentials[place{namespace, source}]
		if !found && p.inAnyNamespace.Has(source) {
			notes = append(notes, "not checked against the policy on "+source+", whose metadata.namespace differs")
		}
		if !found {
			continue
		}

		text := credential.Get("metadata", "annotations", names.PolicyAnnotation).Text()
		if !isKnown(namespace) && strings.Contains(strings.ToLower(text), "namespace") {
			notes = append(notes, "not checked against the policy on "+source+", which depends on the namespace; set metadata.namespace")
			continue
		}

		parsed, err := policyOn(credential, clusterDomain)
		if err != nil {
			return nil, nil, err
		}
		if parsed != nil {
			policies = append(policies, parsed)
		}
	}
	return policies, notes, nil
}
