package rotation

import (
	"context"
	"time"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// HoldLeaf returns a Problem while a leaf of a replaced CA must stay there: it still works, and not every client has the new root.
func (t Trust) HoldLeaf(ctx context.Context, leaf storage.TLS, now time.Time) error {
	until := dates.Earliest(t.LeavesMoveAt, leaf.Cert.NotAfter.Add(-time.Minute))
	if !now.Before(t.LeavesMoveAt) || !now.Before(until) || leaf.Requested() == names.RequestRenew || leaf.Verify(t.Roots(), now) != nil {
		return nil
	}
	controllers.WakeAt(ctx, until)
	return controllers.Problemf("AwaitingPropagation", "the CA of Issuer %s was replaced, and the certificate moves to it at %s, "+
		"once clients have the new root; to move it now, run certlet renew", leaf.Issuer, dates.Format(until))
}
