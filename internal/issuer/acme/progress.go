package acme

import (
	"context"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// progress returns what an order is waiting for, down to the CA's or DNS provider's own words.
func (t *Type) progress(ctx context.Context, order *storage.Order) error {
	if problem := controllers.AsProblem(order.Backoff.Err()); problem != nil {
		caAskedToWait := order.Backoff.Config == ""
		if caAskedToWait || order.Backoff.Until.IsZero() {
			return problem
		}
		return controllers.Problemf(problem.Reason, "%s; to try now: kubectl delete -n %s secret %s", problem.Message,
			t.env.Namespace, order.Owner.SecretName())
	}

	waiting := objects.Waitingf("Ordering", "%s is working on the order", order.Request.Server)
	if order.URL == "" {
		waiting = objects.Waitingf("Ordering", "the order has yet to be placed; if this lasts, see that some certlet runs the orders controller")
	}
	for _, name := range order.Challenges {
		challenge := ReadChallenge(t.secrets.Own().Get(ctx, name))
		switch {
		case challenge == nil || challenge.Ready:
		case challenge.Backoff.Problem != nil:
			return controllers.Problemf(challenge.Backoff.Problem.Reason, "the challenge for %s: %v", challenge.Name, challenge.Backoff.Err())
		case challenge.Unseen != "":
			return objects.Waitingf("SelfCheckPending", "the challenge for %s cannot be seen yet: %s", challenge.Name, challenge.Unseen)
		case challenge.Begun.IsZero():
			waiting = objects.Waitingf(
				"Ordering", "the challenges have yet to be presented; if this lasts, see that some certlet runs the challenges controller")
		default:
			waiting = objects.Waitingf("Ordering", "waiting for the challenges to take effect")
		}
	}
	return waiting
}
