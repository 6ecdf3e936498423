package challenges

import (
	"fmt"
	"net"
	"time"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/pkg/controllers"
)

// route is what the HTTP-01 solvers have in common.
type route struct{ *run }

func (r *run) httpSolver() (solver, error) {
	config := r.Solver.HTTP01
	switch {
	case config.Ingress != nil && config.Ingress.Name != "":
		return existingIngress{route{r}}, nil
	case config.Ingress != nil:
		return ownIngress{route{r}}, nil
	case len(config.GatewayHTTPRoute.ParentRefs) == 0:
		return nil, controllers.Problemf("NoParentRefs", "the Issuer's gatewayHTTPRoute solver names no Gateway; "+
			"add parentRefs: [{name: GATEWAY}] to it, with the Gateway that takes HTTP on port 80")
	case !r.gatewayAPI:
		return nil, controllers.Problemf("GatewayAPIDisabled",
			"the solver needs HTTPRoutes; run certlet with --enable-gateway-api, and apply what certlet rbac then prints")
	}
	return httpRoute{route{r}}, nil
}

func (r route) name() string {
	return "certlet-http01-" + records.Challenge.Trim(r.record.Name)
}
func (r route) service() string { return r.env.Name + names.HTTP01Suffix }
func (r route) path() string    { return wellKnown + r.Token }

// host is empty for an IP address, which a route cannot name.
func (r route) host() string {
	if net.ParseIP(r.Name) != nil {
		return ""
	}
	return r.Name
}

// describeAPIError drops the type of an API error, which the loop would take for a stale cache and not report.
func describeAPIError(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %s", doing, err.Error())
}

// propagationDelay gives time to any replica of the ingress controller that the self-check did not reach.
func (route) propagationDelay() time.Duration { return 2 * time.Second }
