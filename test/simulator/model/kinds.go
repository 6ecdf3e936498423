package model

// Kind names a check: its invariant, a slash, and what went wrong. Stories refer to these names, so they do not change.
type Kind string

// Ready is true: a client with the published roots and CRLs accepts every Ready certificate.
const (
	ReadyWithoutKey       Kind = "ready/no-matching-key"
	ReadyOutOfDate        Kind = "ready/expired-or-not-yet-valid"
	ReadyUnverifiable     Kind = "ready/does-not-verify"
	ReadyForOtherNames    Kind = "ready/other-names"
	ReadyButRevoked       Kind = "ready/revoked"
	ReadyButCompromised   Kind = "ready/compromised"
	ReadyRefusedByBundle  Kind = "ready/refused-by-bundle"
	ReadyRefusedByCRLUser Kind = "ready/refused-with-crls"
)

// Revoked stays revoked: no client accepts a revoked certificate or a compromised root again, and no leaked key is certified again.
const (
	MissingFromCRL       Kind = "revoked/not-in-crl"
	CompromisedPublished Kind = "revoked/compromised-root-published"
	CompromisedSigns     Kind = "revoked/compromised-key-signs"
	LeakedKeyCertified   Kind = "revoked/leaked-key-certified"
	LeakedKeyInUse       Kind = "revoked/leaked-key-in-use"
	PendingUnreported    Kind = "revoked/pending-unreported"
)

// Policy holds: nothing is signed outside the policy that an admin last set, and no root that an admin did not bring
// joins a guarded Issuer's.
const (
	SignedAgainstPolicy    Kind = "policy/signed"
	SignedAgainstInherited Kind = "policy/signed-against-inherited"
	TenantTooLong          Kind = "policy/tenant-over-90-days"
	TenantCAForClients     Kind = "policy/tenant-ca-for-clients"
	PodIDForged            Kind = "policy/pod-id"
	SecretLeftPolicy       Kind = "policy/secret-moved"
	GuardedRootEdited      Kind = "policy/root-edited"
	IssuerRedirected       Kind = "policy/issuer-redirected"
	ForeignRootPublished   Kind = "policy/foreign-root"
	MisplacedPolicyIgnored Kind = "policy/misplaced"
)

// Nothing breaks unasked: a client that reloads within --ca-propagation accepts every certificate that was handed out, until
// it ends or an admin revokes it, drops its root or marks that compromised.
const (
	RootDropped        Kind = "breaks/root-dropped"
	TenantCutOff       Kind = "breaks/tenant-cut-off"
	CRLMissing         Kind = "breaks/no-current-crl"
	MovedTooSoon       Kind = "breaks/moved-too-soon"
	MovedInSilence     Kind = "breaks/moved-without-warning"
	ReplacedByUnusable Kind = "breaks/replaced-by-unusable"
	RevokedUnasked     Kind = "breaks/revoked-unasked"
)

// Nothing is lost: after any crash, and any restore of what backup wrote, every key that is needed is there.
const (
	KeyNotInBackup Kind = "lost/not-in-backup"
	EarlierKeyLost Kind = "lost/earlier-key"
)

// It settles: with no more steps, each object is Ready or names a remedy; the remedy works; writes stop; stored state is bounded.
const (
	DaemonEnded    Kind = "settles/daemon-ended"
	WritesGoOn     Kind = "settles/writes-go-on"
	OnceTimedOut   Kind = "settles/once-timed-out"
	NoStatus       Kind = "settles/no-status"
	IssuerStuck    Kind = "settles/issuer-stuck"
	BundleStuck    Kind = "settles/bundle-stuck"
	NotIssued      Kind = "settles/not-issued"
	NotRenewed     Kind = "settles/not-renewed"
	FallbackUnused Kind = "settles/fallback-unused"
	EntryLingers   Kind = "settles/crl-entry-lingers"
	SecretsPileUp  Kind = "settles/secrets-pile-up"
)

// Kinds returns all of them.
func Kinds() []Kind {
	return []Kind{
		ReadyWithoutKey, ReadyOutOfDate, ReadyUnverifiable, ReadyForOtherNames, ReadyButRevoked, ReadyButCompromised,
		ReadyRefusedByBundle, ReadyRefusedByCRLUser,
		MissingFromCRL, CompromisedPublished, CompromisedSigns, LeakedKeyCertified, LeakedKeyInUse, PendingUnreported,
		SignedAgainstPolicy, SignedAgainstInherited, TenantTooLong, TenantCAForClients, PodIDForged, SecretLeftPolicy,
		GuardedRootEdited, IssuerRedirected, ForeignRootPublished, MisplacedPolicyIgnored,
		RootDropped, TenantCutOff, CRLMissing, MovedTooSoon, MovedInSilence, ReplacedByUnusable, RevokedUnasked,
		KeyNotInBackup, EarlierKeyLost,
		DaemonEnded, WritesGoOn, OnceTimedOut, NoStatus, IssuerStuck, BundleStuck, NotIssued, NotRenewed, FallbackUnused,
		EntryLingers, SecretsPileUp,
	}
}
