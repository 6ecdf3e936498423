package status

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/records"
	"github.com/certlet/certlet/internal/diag"
)

// Named returns the object of one kind that a user has named on the command line. Its spec must be valid.
// The argument is NAME, KIND/NAME, the name of the object's ConfigMap, or its Secret's as NAME or secret/NAME.
// A Certificate can also be named by its parent, as in service/NAME.
func (n *Namespace) Named(ctx context.Context, argument string, kind objects.Kind) (*objects.Object, error) {
	all, err := n.Objects(ctx)
	if err != nil {
		return nil, err
	}

	return onlyValid(all.Resolve(argument, kind))
}

// Valid reads one object, whose spec must be valid.
func (n *Namespace) Valid(ctx context.Context, id objects.ID) (*objects.Object, error) {
	all, err := n.Objects(ctx)
	if err != nil {
		return nil, err
	}

	return onlyValid(all.Find(id))
}

// onlyValid passes on the result of a look-up, and turns an object whose spec is not valid into an error.
func onlyValid(obj *objects.Object, err error) (*objects.Object, error) {
	if err != nil {
		return nil, err
	}
	if obj.Invalid != nil {
		return nil, fmt.Errorf("%s is not valid: %w", obj.ID, obj.Invalid)
	}
	return obj, nil
}

// Resolve is Named for objects that are already read, and also returns one whose spec is not valid.
// An object's own name comes before the name of another object's Secret.
func (all Objects) Resolve(argument string, kind objects.Kind) (*objects.Object, error) {
	obj, absent := all.Find(objects.ParseID(argument, kind))
	if obj != nil && obj.ID.Kind == kind {
		return obj, nil
	}

	if parent, name := parentKindOf(argument); parent != nil && kind == objects.Certificate {
		return all.onlyChild(parent.kind + "/" + name)
	}

	secret, saysSecret := SecretName(argument)
	users := slices.DeleteFunc(all.usersOfSecret(secret), func(user *objects.Object) bool { return user.ID.Kind != kind })
	if len(users) > 1 && kind == objects.Issuer {
		// Of several writers only the oldest has the Secret, but Issuers can share one.
		return nil, fmt.Errorf("both %s and %s use the Secret %s; name one of them", users[0].ID, users[1].ID, secret)
	}
	if len(users) > 0 {
		return users[0], nil
	}

	if other, _ := all.resolveAny(argument); other != nil {
		return nil, fmt.Errorf("%s is not %s; see the objects with: certlet status", other.ID, withArticle(kind))
	}
	if saysSecret {
		return nil, fmt.Errorf("no %s names the Secret %s; check --namespace", kind, secret)
	}
	return nil, absent
}

// onlyChild returns the Certificate of a parent such as Service/web.
func (all Objects) onlyChild(parent string) (*objects.Object, error) {
	children := slices.DeleteFunc(all.Sorted(), func(obj *objects.Object) bool { return obj.DerivedFrom != parent })
	switch len(children) {
	case 0:
		return nil, fmt.Errorf("there is no Certificate for %s; see why with: certlet status %[1]s", parent)
	case 1:
		return children[0], nil
	}
	return nil, fmt.Errorf("%s has %d Certificates, such as %s and %s; name one of them",
		parent, len(children), children[0].ID.Name, children[1].ID.Name)
}

// PluralKind returns the kind that an argument such as "certificates" names.
func PluralKind(argument string) (_ objects.Kind, found bool) {
	singular, isPlural := strings.CutSuffix(normalize(argument), "s")
	kind := objects.ParseKind(singular)
	return kind, isPlural && kind != objects.Unknown
}

// resolveAny is Resolve for any kind. A name without a kind is tried as the name of a Certificate, then of any other object,
// and last of a Secret. An object that writes the Secret comes before an Issuer, which only reads it.
func (all Objects) resolveAny(argument string) (*objects.Object, error) {
	obj, absent := all.Find(objects.ParseID(argument, objects.Certificate))
	if obj != nil {
		return obj, nil
	}
	for _, kind := range objects.Kinds {
		if obj, err := all.Find(objects.ParseID(argument, kind)); err == nil {
			return obj, nil
		}
	}

	secret, saysSecret := SecretName(argument)
	users := all.usersOfSecret(secret)
	if i := slices.IndexFunc(users, func(user *objects.Object) bool { return user.Issuer == nil }); i >= 0 {
		return users[i], nil
	}
	if len(users) > 0 {
		return users[0], nil
	}
	if saysSecret {
		return nil, fmt.Errorf("no object names the Secret %s; check --namespace", secret)
	}
	return nil, absent
}

// cutKind reads an argument of the form KIND/NAME, in any letter case. It returns false unless KIND is one of the spellings.
func cutKind(argument string, spellings ...string) (name string, found bool) {
	kind, name, qualified := strings.Cut(normalize(argument), "/")
	if !qualified || !slices.Contains(spellings, kind) {
		return "", false
	}
	return name, true
}

func normalize(argument string) string { return strings.ToLower(strings.TrimSpace(argument)) }

// SecretName reads an argument as the name of a Secret. saysSecret reports whether it has the form secret/NAME.
// The name is "" if the argument has another kind.
func SecretName(argument string) (name string, saysSecret bool) {
	if !strings.Contains(argument, "/") {
		return normalize(argument), false
	}
	return cutKind(argument, "secret", "secrets")
}

// usersOfSecret returns the objects that write a Secret or sign with it, oldest first.
func (all Objects) usersOfSecret(secret string) []*objects.Object {
	if secret == "" {
		return nil
	}
	byAge := slices.SortedFunc(maps.Values(all), objects.Older)
	return slices.DeleteFunc(byAge, func(obj *objects.Object) bool { return obj.SecretName() != secret })
}

func withArticle(kind objects.Kind) string {
	if kind == objects.Issuer {
		return "an Issuer"
	}
	return "a " + string(kind)
}

// Target returns the Secret or ConfigMap that an argument names, such as Secret/web-tls, and the object that writes it, or nil.
// A bare name that no object has is taken for a Secret's. The target is "" if there is none.
func (all Objects) Target(argument string) (target string, writer *objects.Object) {
	if name, isConfigMap := configMapName(argument); isConfigMap {
		for _, obj := range all.Sorted() {
			if targetOf(obj) == "ConfigMap/"+name {
				return targetOf(obj), obj
			}
		}
		return "ConfigMap/" + name, nil
	}
	if kind, name := parentKindOf(argument); kind != nil {
		for _, obj := range all.Sorted() {
			if obj.DerivedFrom == kind.kind+"/"+name {
				return targetOf(obj), obj
			}
		}
	}

	if obj, _ := all.resolveAny(argument); obj != nil {
		return targetOf(obj), obj
	}
	switch secret, saysSecret := SecretName(argument); {
	case secret == records.BuiltinBundle && !saysSecret:
		return "ConfigMap/" + secret, nil
	case secret != "":
		return "Secret/" + secret, nil
	}
	return "", nil
}

func configMapName(argument string) (name string, isConfigMap bool) {
	name, _ = cutKind(argument, "configmap", "configmaps", "cm")
	return name, name != ""
}

// NamesAResource reports whether an argument begins with a kind that Target knows, as secret/web-tls does and a path does not.
func NamesAResource(argument string) bool {
	_, saysSecret := SecretName(argument)
	_, isConfigMap := configMapName(argument)
	parent, _ := parentKindOf(argument)
	isObject := strings.Contains(argument, "/") && objects.ParseID(argument, objects.Unknown).Kind != objects.Unknown
	return strings.Count(argument, "/") == 1 && (saysSecret || isConfigMap || parent != nil || isObject)
}

// Find returns the object with this name, or whose ConfigMap has this name. If there is none, the error suggests a similar name.
func (all Objects) Find(id objects.ID) (*objects.Object, error) {
	if obj := all[id]; obj != nil {
		return obj, nil
	}
	for _, obj := range all.Sorted() {
		if obj.ID.Kind == id.Kind && (obj.Name == id.Name || obj.Name == id.ConfigMapName()) {
			return obj, nil
		}
	}

	if id.Kind == objects.Unknown {
		return nil, fmt.Errorf("the kind must be one of %v", objects.Kinds)
	}
	for _, other := range all.Sorted() {
		if other.ID.Kind != id.Kind {
			continue
		}
		namesItsParent := strings.HasSuffix(other.DerivedFrom, "/"+id.Name)
		if namesItsParent || diag.Similar(id.Name, other.ID.Name) {
			return nil, fmt.Errorf("there is no %s; did you mean %s?", id, other.ID.Name)
		}
	}
	return nil, fmt.Errorf("there is no %s; check --namespace, and that its ConfigMap has the label %s", id, names.KindLabel)
}
