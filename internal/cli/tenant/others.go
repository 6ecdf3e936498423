package tenant

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/cli/status"
	"github.com/certlet/certlet/internal/trust"
)

// Issuers are the Issuers whose tenants the user means to change.
type Issuers struct {
	Shared *objects.Object
	// Also are the names of the other Issuers that the change may reach, as the user typed them.
	Also []string
}

func (i Issuers) includes(name string) bool {
	isTypedAs := func(typed string) bool {
		return objects.ParseID(strings.ToLower(strings.TrimSpace(typed)), objects.Issuer).Name == name
	}
	return name == i.Shared.ID.Name || slices.ContainsFunc(i.Also, isTypedAs)
}

// checkReach refuses changes that would reach an Issuer that the user has not named. A policy belongs to a credential, and whoever
// writes ConfigMaps can point an unguarded Issuer at the credential of another.
func (i Issuers) checkReach(ctx context.Context, n *status.Namespace, changes []change) error {
	all, err := n.Objects(ctx)
	if err != nil {
		return err
	}
	book, err := n.Book(ctx)
	if err != nil {
		return err
	}

	others := sets.New[string]()
	var unnamed []string
	for _, c := range changes {
		if c.newText == "" {
			continue
		}
		for _, name := range usersOf(ctx, all, book, c.source) {
			others.Insert(name)
			if !i.includes(name) {
				unnamed = append(unnamed, fmt.Sprintf("Issuer/%s also uses %s", name, c.source))
			}
		}
	}
	if len(unnamed) == 0 {
		return nil
	}
	return fmt.Errorf("nothing was changed, since %s, and a policy applies to every Issuer that uses its credential; check that %s "+
		"names the right credentials, and then give it its own or, to change the tenants of all, add --also-issuers=%s",
		strings.Join(unnamed, ", "), i.Shared.ID, strings.Join(sets.List(others.Delete(i.Shared.ID.Name)), ","))
}

// usersOf returns the names of the Issuers that a credential's policy applies to directly. The records count as well as the specs,
// so that no one can hide an Issuer by editing or deleting its ConfigMap.
func usersOf(ctx context.Context, all status.Objects, book *trust.Book, source string) []string {
	users := sets.New[string]()
	for _, bound := range book.Bindings.All() {
		if name, isIssuer := strings.CutPrefix(bound.Subject, "Issuer/"); isIssuer && slices.Contains(bound.Credentials, source) {
			users.Insert(name)
		}
	}
	for _, obj := range all {
		if obj.Issuer == nil {
			continue
		}
		sources := obj.Issuer.Credentials().Sources()
		if present, found := book.Tenures(ctx, obj.ID.Name).Present(); found && obj.Issuer.CA != nil {
			// A policy follows a CA's key into another Secret.
			for _, secret := range present.CA.Secrets {
				sources = append(sources, "Secret/"+secret)
			}
		}
		if slices.Contains(sources, source) {
			users.Insert(obj.ID.Name)
		}
	}
	return sets.List(users)
}
