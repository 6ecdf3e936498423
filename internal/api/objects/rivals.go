package objects

import (
	"context"
	"fmt"
	"time"
)

// rival is another instance of certlet that serves a kind of object which this one serves too.
type rival struct {
	instance string
	kind     Kind
}

// warnOfOtherInstance warns, once, of another instance that has written a status since the first sync of this instance.
func (s *Store) warnOfOtherInstance(ctx context.Context, obj *Object, status Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.firstSync.IsZero() {
		s.firstSync = s.clock.Now().Truncate(time.Second)
	}

	ready := status.Condition(Ready)
	writtenMeanwhile := ready != nil && ready.LastTransitionTime.After(s.firstSync)
	other := rival{instance: status.Instance, kind: obj.ID.Kind}
	if !writtenMeanwhile || status.Instance == s.instance || s.otherInstances[other] {
		return
	}
	s.otherInstances[other] = true
	s.events.Warning(ctx, obj.Ref(), "RivalInstance", fmt.Sprintf(
		"the certlet with --name=%q also serves %ss in this namespace, as this one (%q) does; "+
			"give each controller to one instance only", status.Instance, obj.ID.Kind, s.instance))
}
