package history

import "time"

// The actions in this file are an admin's writes to Secrets.

// SupplyCA puts a new root that certlet did not make into a Secret. Like kubectl replace, it drops the Secret's annotations.
type SupplyCA struct {
	Secret string
	// Lifetime is ten years by default.
	Lifetime time.Duration
}

func (a *SupplyCA) form() form {
	return command("supply ca", argument(&a.Secret), duration("lifetime", &a.Lifetime))
}

// RevertSecret puts back the data that a Secret had before its key last changed or went.
type RevertSecret struct{ Secret string }

func (a *RevertSecret) form() form { return command("revert secret", argument(&a.Secret)) }

// BlankSecret empties every value of a Secret.
type BlankSecret struct{ Secret string }

func (a *BlankSecret) form() form { return command("blank secret", argument(&a.Secret)) }

// DeleteSecret deletes a Secret that an object names.
type DeleteSecret struct{ Secret string }

func (a *DeleteSecret) form() form { return command("delete secret", argument(&a.Secret)) }

// DeleteRecords deletes Secrets that no step has named, and which are therefore certlet's own.
// They are taken by family: all whose names are the same up to the first dot.
type DeleteRecords struct {
	Family string
	// Pick chooses among the families that exist, if Family is empty. So a history can be drawn with no knowledge of their names.
	Pick int
	// Blank empties their values instead.
	Blank bool
}

func (a *DeleteRecords) form() form {
	return command("delete records", argument(&a.Family), number("pick", &a.Pick), toggle("blank", &a.Blank))
}

// Policy is what a certlet.io/policy allows. Each also allows the names of the platform's signer.
type Policy struct {
	// Own allows the namespace itself the names in NAMESPACE.example, and its pods their identities.
	Own bool
	// Tenants allows each tenant the names in its NAMESPACE.example.
	Tenants bool
	// AnyName widens both to all names in the domain example.
	AnyName bool
	// Intermediates allows both a CA. The rule lists no usages.
	Intermediates bool
	MaxDuration   time.Duration

	// The rest is what certlet tenant has made of the policy. SetPolicy leaves it out.

	// Unrestricted allows the namespace itself anything.
	Unrestricted bool
	// Added have a rule of their own, for leaves in their NAMESPACE.example. Tenants no longer covers the Removed.
	Added, Removed []string
}

// SetPolicy sets or changes the policy on a Secret.
type SetPolicy struct {
	Secret string
	Policy
}

func (a *SetPolicy) form() form {
	return command("set policy", argument(&a.Secret), toggle("own", &a.Own), toggle("tenants", &a.Tenants), toggle("any-name", &a.AnyName),
		toggle("intermediates", &a.Intermediates), duration("max-duration", &a.MaxDuration))
}

// LiftPolicy sets certlet.io/policy: none.
type LiftPolicy struct{ Secret string }

func (a *LiftPolicy) form() form { return command("annotate policy=none", argument(&a.Secret)) }

// RemovePolicy removes the annotation certlet.io/policy, which lifts nothing.
type RemovePolicy struct{ Secret string }

func (a *RemovePolicy) form() form { return command("remove policy annotation", argument(&a.Secret)) }

// AllowReplacing sets certlet.io/replaces.
type AllowReplacing struct{ Secret, Issuer string }

func (a *AllowReplacing) form() form {
	return command("annotate replaces", argument(&a.Secret), text("issuer", &a.Issuer))
}

// AllowAdopting sets certlet.io/adopt.
type AllowAdopting struct{ Secret string }

func (a *AllowAdopting) form() form { return command("annotate adopt", argument(&a.Secret)) }
