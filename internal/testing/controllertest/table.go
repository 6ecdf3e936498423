// Package controllertest runs table tests of a controller's sync: objects in, API actions and status out.
//
// Each case gets an API server in memory and virtual time, so it takes milliseconds and may sleep for months. The
// controller is built by the daemon's own composition root, and has only the Role that certlet rbac prints for it.
// Since this package imports every controller, use it from an external test package, such as services_test.
package controllertest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/pkg/controllers"
)

// Table is the cases of one loop.
type Table struct {
	// Controller is its name in --controllers. Loop is the loop's name, if that is another.
	Controller, Loop string
	// Flags are the daemon's, for every case.
	Flags []string
	// Key is what is synced, unless a case has its own.
	Key string
	// Kind is set for a loop over one of certlet's kinds. Want.Status is then that of the object which the key names.
	Kind objects.Kind
	// OmitRecords leaves out of Want.Writes the Secrets in which certlet keeps notes for itself, for cases about what users see.
	OmitRecords bool
	Cases       []Case
}

// Case is one sync.
type Case struct {
	Name  string
	Flags []string
	Key   string
	// Given are manifests that are applied first.
	Given string
	// Prepare, if set, arranges the rest: it can run other controllers, run earlier syncs, edit objects, and let time pass.
	Prepare func(*Scene)
	// Act, if set, takes the place of the sync. It is for a controller that answers requests.
	Act  func(context.Context, *Scene) error
	Want Want
	// Check, if set, looks at what has been stored.
	Check func(*Scene)
}

// Steps joins parts of a case's Prepare or Check, which then run in the order given.
func Steps(all ...func(*Scene)) func(*Scene) {
	return func(s *Scene) {
		s.T.Helper()
		for _, step := range all {
			step(s)
		}
	}
}

// Want is all that a sync must do. An empty Want means that it succeeds and does nothing.
type Want struct {
	// Writes and Events are as in Outcome. One * in an entry stands for any text without a space, such as the hash in a name.
	Writes, Events []string
	// Problem is the reason of the Problem that the sync returns. Error is a part of the text of any error that it returns.
	Problem, Error string
	// Status are the conditions after the sync, each as "Type=Status Reason".
	Status []string
	// Wake, if set, is how soon the sync asks to be run again, to within a second.
	Wake time.Duration
}

// Run runs each case as a subtest.
func (table Table) Run(t *testing.T) {
	for _, c := range table.Cases {
		t.Run(c.Name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { table.run(t, c) })
		})
	}
}

func (table Table) run(t *testing.T, c Case) {
	scene := newScene(t, slices.Concat([]string{"--controllers=" + table.Controller}, table.Flags, c.Flags))
	if c.Given != "" {
		scene.Apply(c.Given)
	}
	if c.Prepare != nil {
		c.Prepare(scene)
	}

	key := cmp.Or(c.Key, table.Key)
	var got Outcome
	if c.Act != nil {
		got = scene.Observe(func(ctx context.Context) error { return c.Act(ctx, scene) })
	} else {
		got = scene.Sync(cmp.Or(table.Loop, table.Controller), key)
	}

	if table.OmitRecords {
		got.Writes = slices.DeleteFunc(got.Writes, writesRecord)
	}
	c.Want.compare(t, got)
	if table.Kind != "" {
		compareLists(t, "status", conditionsOf(scene.Object(table.Kind, key)), c.Want.Status)
	}
	if c.Check != nil {
		c.Check(scene)
	}
}

// writesRecord reports whether a write is to a Secret with one of certlet's own names, other than the built-in CA.
func writesRecord(write string) bool {
	_, name, isSecret := strings.Cut(write, " secrets ")
	name, _, _ = strings.Cut(name, ":")
	return isSecret && strings.HasPrefix(name, "certlet-") && name != records.BuiltinCA
}

func (want Want) compare(t *testing.T, got Outcome) {
	var reason string
	if problem := controllers.AsProblem(got.Err); problem != nil {
		reason = problem.Reason
	}
	wantsError := want.Problem != "" || want.Error != ""
	if (got.Err != nil) != wantsError || reason != want.Problem || !strings.Contains(fmt.Sprint(got.Err), want.Error) {
		t.Errorf("the sync returned the reason %q and the error: %v\nwant the reason %q and the text %q",
			reason, got.Err, want.Problem, want.Error)
	}
	compareLists(t, "writes", got.Writes, want.Writes)
	compareLists(t, "Events", got.Events, want.Events)
	if want.Wake != 0 && (got.Wake-want.Wake).Abs() > time.Second {
		t.Errorf("the sync is to run again in %s, want %s", got.Wake, want.Wake)
	}
}

func compareLists(t *testing.T, what string, got, want []string) {
	if !slices.EqualFunc(got, want, matchesEntry) {
		t.Errorf("%s:\n got %q\nwant %q", what, got, want)
	}
}

func matchesEntry(got, want string) bool {
	before, after, hasWildcard := strings.Cut(want, "*")
	if !hasWildcard {
		return got == want
	}
	// The status code of a failed write follows a space, which the wildcard must not swallow.
	rest, hasPrefix := strings.CutPrefix(got, before)
	middle, hasSuffix := strings.CutSuffix(rest, after)
	return hasPrefix && hasSuffix && !strings.Contains(middle, " ")
}

// conditionsOf returns none for an object that is nil.
func conditionsOf(obj *objects.Object) []string {
	if obj == nil {
		return nil
	}
	var conditions []string
	for _, condition := range obj.Status().Conditions {
		conditions = append(conditions, fmt.Sprintf("%s=%s %s", condition.Type, condition.Status, condition.Reason))
	}
	return conditions
}
