package spec

import (
	"cmp"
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
	// WaitInsteadOfSelfCheck is how long to wait before asking the CA, where certlet cannot see the answer itself.
	WaitInsteadOfSelfCheck *Duration `json:"waitInsteadOfSelfCheck,omitempty"`
}

// Selector limits a solver to some names and Certificates.
type Selector struct {
	// MatchLabels are labels that the Certificate must have.
	MatchLabels map[string]string `json:"matchLabels,omitempty"`
	// DNSNames are the exact names that it is for.
	DNSNames []string `json:"dnsNames,omitempty"`
	// DNSZones are the zones that it is for, with all names below them.
	DNSZones []string `json:"dnsZones,omitempty"`
}

// HTTP01 routes the CA's request to certlet.
type HTTP01 struct {
	// Ingress makes an Ingress, or adds a path to one.
	Ingress *IngressSolver `json:"ingress,omitempty"`
	// GatewayHTTPRoute makes an HTTPRoute.
	GatewayHTTPRoute *RouteSolver `json:"gatewayHTTPRoute,omitempty"`
}

// IngressSolver makes an Ingress, or with Name, adds a path to one.
type IngressSolver struct {
	// IngressClassName is the class of the Ingress to make.
	IngressClassName string `json:"ingressClassName,omitempty"`
	// Class is the same, for controllers that read the annotation kubernetes.io/ingress.class.
	Class string `json:"class,omitempty"`
	// Name is an Ingress of yours to add the path to.
	Name string `json:"name,omitempty"`
	// IngressTemplate is what to add to the Ingress that certlet makes.
	IngressTemplate struct {
		// Metadata is its labels and annotations.
		Metadata Metadata `json:"metadata,omitzero"`
	} `json:"ingressTemplate,omitzero"`
}

// RouteSolver makes an HTTPRoute.
type RouteSolver struct {
	// Labels are the labels of the HTTPRoute.
	Labels map[string]string `json:"labels,omitempty"`
	// ParentRefs are the Gateways that take HTTP on port 80. Without one, the solver can answer no challenge.
	ParentRefs []ParentRef `json:"parentRefs,omitempty"`
}

// ParentRef names a Gateway, as an HTTPRoute does.
type ParentRef struct {
	// Group is the parent's API group. The default is gateway.networking.k8s.io.
	Group *string `json:"group,omitempty"`
	// Kind is the parent's kind. The default is Gateway.
	Kind string `json:"kind,omitempty"`
	// Namespace is the parent's namespace. The default is this one.
	Namespace string `json:"namespace,omitempty"`
	// Name is the parent's name.
	Name string `json:"name"`
	// SectionName is the name of one of its listeners.
	SectionName string `json:"sectionName,omitempty"`
	// Port is the port of its listeners.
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
	var errs [2]error
	s.Selector.DNSNames, errs[0] = convertAll(child(path, "selector.dnsNames"), s.Selector.DNSNames, altDNSName)
	s.Selector.DNSZones, errs[1] = convertAll(child(path, "selector.dnsZones"), s.Selector.DNSZones, func(zone string) (string, error) {
		return altDNSName(strings.TrimPrefix(zone, "."))
	})
	switch err := cmp.Or(errs[:]...); {
	case err != nil:
		return err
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
	errs := []error{(&Metadata{Labels: s.Labels}).check(path)}
	for i, parent := range s.ParentRefs {
		errs = append(errs, objectName(index(child(path, "parentRefs"), i)+".name", parent.Name))
	}
	return cmp.Or(errs...)
}

// SolverFor returns the usable solver that fits a name best, or nil. As in
// cert-manager, dnsNames beat the longest of dnsZones, which beats the most labels.
func (a *ACME) SolverFor(name string, certificateLabels map[string]string, usable func(*Solver) bool) *Solver {
	var best *Solver
	var bestFit []int
	for i := range a.Solvers {
		solver := &a.Solvers[i]
		if fit := solver.Selector.fit(name, certificateLabels); usable(solver) && slices.Compare(fit, bestFit) > 0 {
			best, bestFit = solver, fit
		}
	}
	return best
}

// fit is nil if the selector rules the name out.
func (s Selector) fit(name string, certificateLabels labels.Set) []int {
	var zone int
	for _, z := range s.DNSZones {
		if strings.HasSuffix("."+name, "."+z) {
			zone = max(zone, len(z))
		}
	}
	named := slices.Contains(s.DNSNames, name)
	if len(s.DNSNames) > 0 && !named || len(s.DNSZones) > 0 && zone == 0 ||
		!labels.SelectorFromValidatedSet(s.MatchLabels).Matches(certificateLabels) {
		return nil
	}
	return []int{count(named), zone, len(s.MatchLabels)}
}
