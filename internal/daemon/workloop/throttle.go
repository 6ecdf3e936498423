package workloop

import (
	"context"
	"fmt"
	"hash/maphash"
	"time"

	"golang.org/x/time/rate"

	"github.com/certlet/certlet/internal/daemon/observe"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/pkg/controllers"
)

// WriteConflict is the reason for a write that is held back, since something keeps undoing it.
const WriteConflict = "WriteConflict"

// WriteAltered is the reason for a write that the API server accepted, but did not store as it was sent.
const WriteAltered = "WriteAltered"

// IsAltered reports whether err is a Problem with that reason.
func IsAltered(err error) bool {
	problem := controllers.AsProblem(err)
	return problem != nil && problem.Reason == WriteAltered
}

const (
	// FreeRepairs is how often in a row certlet repeats a write before it slows down.
	FreeRepairs = 3
	// Whatever their content, an object gets a burst of writes, and then one each writeInterval.
	writeBurst, writeInterval = 30, 2 * time.Second
	rememberedWrites          = 1024
)

// Backoff is the wait before a write is repeated. It doubles from First to Longest.
// A write that lasts for Reset beyond its wait ends the fight.
type Backoff struct{ First, Longest, Reset time.Duration }

var (
	cheap = Backoff{First: 2 * time.Second, Longest: 10 * time.Minute, Reset: time.Minute}
	// Costly is for a write that uses up a CA's rate limit.
	Costly = Backoff{First: 5 * time.Minute, Longest: 24 * time.Hour, Reset: 24 * time.Hour}
)

// Write is a write that another writer, or an admission webhook, could undo each time.
type Write struct {
	Kind, Name string
	// Content is equal for two writes if the second repeats the first.
	Content []byte
	// Backoff may be left out.
	Backoff Backoff
	// Writer is who undoes it, if the caches cannot know.
	Writer string
}

// writeHistory belongs to one sync at a time, since the key is part of its name.
type writeHistory struct {
	content uint64
	// repeats is how often content has been written again, and last is when.
	repeats int
	last    time.Time
	limiter *rate.Limiter
	// altered is what admission did to the last write. It would do the same to any other content.
	altered error
}

// next is when the last write may be repeated.
func (h *writeHistory) next(backoff Backoff) time.Time {
	if h.repeats < FreeRepairs {
		return h.last
	}
	return h.last.Add(min(backoff.First<<min(h.repeats-FreeRepairs, 16), backoff.Longest))
}

var seed = maphash.MakeSeed()

// Do calls write, or returns a Problem and sets the timer if it is too soon for that.
func (w Write) Do(ctx context.Context, write func() error) error {
	a := attemptIn(ctx)
	if a.runner == nil {
		return write()
	}
	if w.Backoff == (Backoff{}) {
		w.Backoff = cheap
	}
	name, now, content := [3]string{a.key, w.Kind, w.Name}, a.runner.Clock.Now(), maphash.Bytes(seed, w.Content)
	known, _ := a.runner.writes.Get(name)
	h, ok := known.(*writeHistory)
	if !ok {
		h = &writeHistory{limiter: rate.NewLimiter(rate.Every(writeInterval), writeBurst)}
	}

	next := h.next(w.Backoff)
	repeated := ok && h.content == content && now.Before(next.Add(w.Backoff.Reset))
	if h.altered != nil && now.Before(next) {
		controllers.WakeAt(ctx, next)
		return h.altered
	} else if repeated && h.repeats >= FreeRepairs && now.Before(next) {
		return w.holdBack(ctx, next)
	} else if h.limiter.TokensAt(now) < 1 {
		return w.holdBack(ctx, h.last.Add(writeInterval))
	}
	err := write()
	switch {
	case IsAltered(err):
		h.repeats = max(h.repeats+1, FreeRepairs)
	case err != nil:
		return err
	case repeated && h.altered == nil:
		h.repeats++
	default:
		h.repeats = 0
	}
	if h.content, h.last, h.altered = content, now, err; err != nil {
		controllers.WakeAt(ctx, h.next(w.Backoff))
	}
	h.limiter.AllowN(now, 1)
	a.runner.writes.Add(name, h)
	return err
}

func (w Write) holdBack(ctx context.Context, until time.Time) error {
	controllers.WakeAt(ctx, until)
	return controllers.Problemf(WriteConflict, "%s %s has had to be written again and again, so certlet writes again at %s; "+
		"unless you asked for each change, stop %s from undoing it", w.Kind, w.Name, dates.Format(until), OtherWriter(ctx, w.Name, w.Writer))
}

// OtherWriter describes who last changed an object that the current sync read, unless that is known already.
func OtherWriter(ctx context.Context, name, known string) string {
	if observer := observe.From(ctx); known == "" && observer != nil {
		known = observer.LastWriter(name)
	}
	if known == "" {
		// A deletion leaves no trace on the object.
		return "another writer, which the API server's audit log can name,"
	}
	return fmt.Sprintf("the field manager %q", known)
}
