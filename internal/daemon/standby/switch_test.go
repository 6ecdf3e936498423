package standby

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestSwitch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Switch
		var open atomic.Int32
		go s.Run(t.Context(), func(ctx context.Context) {
			open.Add(1)
			<-ctx.Done()
			open.Add(-1)
		})
		resume := func(keep time.Duration, synced, want bool) func() {
			return func() {
				if got := s.Resume(t.Context(), keep, func(context.Context) bool { return synced }); got != want {
					t.Errorf("Resume returned %t", got)
				}
			}
		}
		for _, step := range []struct {
			name string
			do   func()
			open int32
		}{
			{"at first", func() {}, 1},
			{"nothing to catch up on", resume(0, false, true), 1},
			{"paused", s.Pause, 0},
			{"paused twice", s.Pause, 0},
			{"not caught up", resume(0, false, false), 1},
			{"nor for the next caller", resume(0, false, false), 1},
			{"caught up, and kept", resume(time.Minute, true, true), 1},
			{"a shorter hold", resume(0, false, true), 1},
			{"still kept", s.Pause, 1},
			{"kept no longer", func() { time.Sleep(time.Minute); s.Pause() }, 0},
		} {
			step.do()
			if synctest.Wait(); open.Load() != step.open || s.Paused() != (step.open == 0) {
				t.Fatalf("%s: %d run, and Paused is %t", step.name, open.Load(), s.Paused())
			}
		}
	})
}
