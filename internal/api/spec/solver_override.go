package spec

import (
	"cmp"
	"slices"
)

// SolverOverride is how an Ingress, Gateway or ListenerSet wants the HTTP-01 challenges of its Certificates to be routed.
type SolverOverride struct {
	// IngressName, IngressClassName and IngressClass replace an ingress solver's name, ingressClassName and class. The first that
	// is set counts.
	IngressName      string `json:"ingressName,omitempty"`
	IngressClassName string `json:"ingressClassName,omitempty"`
	IngressClass     string `json:"ingressClass,omitempty"`
	// Parent joins the parentRefs of a gatewayHTTPRoute solver.
	Parent ParentRef `json:"parentRef,omitzero"`
	// Namespace is the Certificate's namespace. It is the default for a reference that names none.
	Namespace string `json:"namespace,omitempty"`
}

// Apply returns the solver with the override in force. The solver itself is not changed.
func (o SolverOverride) Apply(solver Solver) Solver {
	switch http01 := solver.HTTP01; {
	case http01 == nil:
	case http01.Ingress != nil:
		solver.HTTP01 = &HTTP01{Ingress: o.ingress(*http01.Ingress)}
	case http01.GatewayHTTPRoute != nil:
		solver.HTTP01 = &HTTP01{GatewayHTTPRoute: o.route(*http01.GatewayHTTPRoute)}
	}
	return solver
}

func (o SolverOverride) ingress(solver IngressSolver) *IngressSolver {
	switch {
	case o.IngressName != "":
		return &IngressSolver{Name: o.IngressName}
	case o.IngressClassName != "":
		return &IngressSolver{IngressClassName: o.IngressClassName, IngressTemplate: solver.IngressTemplate}
	case o.IngressClass != "":
		return &IngressSolver{Class: o.IngressClass, IngressTemplate: solver.IngressTemplate}
	}
	return &solver
}

func (o SolverOverride) route(solver RouteSolver) *RouteSolver {
	// The API server refuses an HTTPRoute that names a parent twice, and the solver's reference may pick a listener.
	isParent := func(ref ParentRef) bool {
		sameNamespace := cmp.Or(ref.Namespace, o.Namespace) == cmp.Or(o.Parent.Namespace, o.Namespace)
		return ref.Name == o.Parent.Name && cmp.Or(ref.Kind, "Gateway") == o.Parent.Kind && sameNamespace
	}
	if o.Parent.Name != "" && !slices.ContainsFunc(solver.ParentRefs, isParent) {
		solver.ParentRefs = append(slices.Clone(solver.ParentRefs), o.Parent)
	}
	return &solver
}
