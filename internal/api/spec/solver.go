package spec

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
)

// Solver is one way to prove control of a name.
type Solver struct {
	Selector Selector `json:"selector,omitzero"`
	HTTP01   *HTTP01  `json:"http01,omitempty"`
	DNS01    *DNS01   `json:"dns01,omitempty"`
	// WaitInsteadOfSelfCheck replaces the self-check with a wait of this length, after which certlet asks the CA to validate. Use it if
	// certlet cannot reach the challenge's URL or DNS record itself.
	WaitInsteadOfSelfCheck *Duration `json:"waitInsteadOfSelfCheck,omitempty"`
}

// Selector limits a solver to some names and Certificates.
type Selector struct {
	// MatchLabels are labels that the Certificate must have.
	MatchLabels map[string]string `json:"matchLabels,omitempty"`
	// DNSNames are the exact names that the solver is for.
	DNSNames []string `json:"dnsNames,omitempty"`
	// DNSZones are the zones that the solver is for, including all names below them.
	DNSZones []string `json:"dnsZones,omitempty"`
}

// HTTP01 solves HTTP-01 challenges, by routing the CA's request to certlet.
type HTTP01 struct {
	// Ingress routes the challenge through a new Ingress, or through a path that certlet adds to an existing Ingress.
	Ingress *IngressSolver `json:"ingress,omitempty"`
	// GatewayHTTPRoute routes the challenge through a Gateway API HTTPRoute that certlet creates.
	GatewayHTTPRoute *RouteSolver `json:"gatewayHTTPRoute,omitempty"`
}

// IngressSolver makes an Ingress, or with Name, adds a path to one.
type IngressSolver struct {
	// IngressClassName is the class of the Ingress that certlet creates.
	IngressClassName string `json:"ingressClassName,omitempty"`
	// Class is the Ingress class, for ingress controllers that read the annotation kubernetes.io/ingress.class.
	Class string `json:"class,omitempty"`
	// Name is the name of an existing Ingress, to which certlet adds the challenge's path.
	Name string `json:"name,omitempty"`
	// IngressTemplate is what to add to the Ingress that certlet makes.
	IngressTemplate struct {
		// Metadata is the labels and annotations to add to the Ingress.
		Metadata Metadata `json:"metadata,omitzero"`
	} `json:"ingressTemplate,omitzero"`
}

// RouteSolver routes the challenge through a Gateway API HTTPRoute that certlet creates.
type RouteSolver struct {
	// Labels are the labels of the HTTPRoute.
	Labels map[string]string `json:"labels,omitempty"`
	// ParentRefs are the Gateways that accept HTTP on port 80. The solver needs at least one to answer a challenge.
	ParentRefs []ParentRef `json:"parentRefs,omitempty"`
}

// ParentRef names a Gateway, as an HTTPRoute does.
type ParentRef struct {
	// Group is the parent's API group. The default is gateway.networking.k8s.io.
	Group *string `json:"group,omitempty"`
	// Kind is the parent's kind. The default is Gateway.
	Kind string `json:"kind,omitempty"`
	// Namespace is the parent's namespace. The default is the Issuer's namespace.
	Namespace string `json:"namespace,omitempty"`
	// Name is the parent's name.
	Name string `json:"name"`
	// SectionName is the name of one of the parent's listeners.
	SectionName string `json:"sectionName,omitempty"`
	// Port is the port of the parent's listeners to attach to.
	Port int `json:"port,omitempty"`
}

func noSolverPods() map[string]string {
	return map[string]string{
		"podTemplate": "certlet answers challenges itself, so there is no solver pod or Service; remove it",
		"serviceType": "one Service answers all challenges; remove it, and give certlet manifests --http01-service-type",
	}
}

func (IngressSolver) refused() map[string]string { return noSolverPods() }
func (RouteSolver) refused() map[string]string   { return noSolverPods() }

func (s *Solver) check(path string) error {
	if err := s.Selector.check(child(path, "selector")); err != nil {
		return err
	}
	switch {
	case count(s.HTTP01 != nil, s.DNS01 != nil) != 1:
		return fieldError(path, "give exactly one of http01 and dns01")
	case s.DNS01 != nil:
		return s.DNS01.check(child(path, "dns01"))
	case count(s.HTTP01.Ingress != nil, s.HTTP01.GatewayHTTPRoute != nil) != 1:
		return fieldError(child(path, "http01"), "give exactly one of ingress: {} and gatewayHTTPRoute")
	case s.HTTP01.Ingress != nil:
		return s.HTTP01.Ingress.check(child(path, "http01.ingress"))
	}
	return s.HTTP01.GatewayHTTPRoute.check(child(path, "http01.gatewayHTTPRoute"))
}

func (s *Selector) check(path string) (err error) {
	if s.DNSNames, err = convertAll(child(path, "dnsNames"), s.DNSNames, altDNSName); err != nil {
		return err
	}
	s.DNSZones, err = convertAll(child(path, "dnsZones"), s.DNSZones, func(zone string) (string, error) {
		return altDNSName(strings.TrimPrefix(zone, "."))
	})
	return err
}

func (s *IngressSolver) check(path string) error {
	if count(s.IngressClassName != "", s.Class != "", s.Name != "") > 1 {
		return fieldError(path, "give only one of ingressClassName, class and name")
	}
	template := &s.IngressTemplate.Metadata
	for _, key := range slices.Sorted(maps.Keys(template.Annotations)) {
		if strings.Contains(strings.ToLower(key), "snippet") {
			return fieldError(child(path, "ingressTemplate"), "%q would let whoever writes a ConfigMap configure the ingress controller; "+
				"write that Ingress yourself, and give its name", truncate(key))
		}
	}
	if s.Name != "" {
		if len(template.Labels)+len(template.Annotations) > 0 {
			return fieldError(child(path, "ingressTemplate"), "is not applied to an existing Ingress; remove it, or name")
		}
		return objectName(child(path, "name"), s.Name)
	}
	return template.check(child(path, "ingressTemplate.metadata"))
}

func (s *RouteSolver) check(path string) error {
	metadata := Metadata{Labels: s.Labels}
	if err := metadata.check(path); err != nil {
		return err
	}
	for i, parent := range s.ParentRefs {
		if err := objectName(index(child(path, "parentRefs"), i)+".name", parent.Name); err != nil {
			return err
		}
	}
	return nil
}

// SolverFor returns the usable solver that fits a name best, or nil. As in cert-manager, a match in dnsNames wins, then the
// longest match in dnsZones, and then the most matchLabels.
func (a *ACME) SolverFor(name string, certificateLabels map[string]string, usable func(*Solver) bool) *Solver {
	var best *Solver
	var bestFit []int
	for i := range a.Solvers {
		solver := &a.Solvers[i]
		if !usable(solver) {
			continue
		}
		if fit := solver.Selector.fit(name, certificateLabels); slices.Compare(fit, bestFit) > 0 {
			best = solver
			bestFit = fit
		}
	}
	return best
}

// fit scores how well the selector matches, as a list to compare in order: 1 if dnsNames lists the name, the length of
// the longest zone that holds the name, and the number of labels. It returns nil if the selector rules the name out.
func (s Selector) fit(name string, certificateLabels labels.Set) []int {
	named := slices.Contains(s.DNSNames, name)
	if len(s.DNSNames) > 0 && !named {
		return nil
	}

	var longestZone int
	for _, zone := range s.DNSZones {
		if strings.HasSuffix("."+name, "."+zone) {
			longestZone = max(longestZone, len(zone))
		}
	}
	if len(s.DNSZones) > 0 && longestZone == 0 {
		return nil
	}

	if !labels.SelectorFromValidatedSet(s.MatchLabels).Matches(certificateLabels) {
		return nil
	}
	return []int{count(named), longestZone, len(s.MatchLabels)}
}
