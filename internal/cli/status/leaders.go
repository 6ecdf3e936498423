package status

import (
	"context"

	"github.com/certlet/certlet/internal/daemon"
)

// Leaders returns the replicas that hold a Lease now. There is one for each instance of certlet in the namespace.
func (s *Survey) Leaders(ctx context.Context) ([]daemon.Leader, error) {
	leases, err := s.leases(ctx)
	if err != nil {
		return nil, err
	}
	var leaders []daemon.Leader
	for i := range leases {
		if leader, leads := daemon.LeaderOf(&leases[i], s.now); leads {
			leaders = append(leaders, leader)
		}
	}
	return leaders, nil
}
