package records

// The records that have one fixed name.
const (
	// BuiltinCA is the name of the built-in CA's Secret, and of the Issuer that signs with it.
	BuiltinCA     = "certlet-ca"
	BuiltinBundle = "certlet-ca-bundle"
	// Ledger is written only by earlier releases.
	Ledger = "certlet-ledger"
)

// The records of which a namespace can have many.
const (
	DamagedCA   Prefix = "certlet-ca-damaged."
	Key         Prefix = "certlet-key."
	Guard       Prefix = "certlet-guard."
	Binding     Prefix = "certlet-binding."
	Leaked      Prefix = "certlet-leaked."
	Given       Prefix = "certlet-given."
	Tenant      Prefix = "certlet-tenant."
	Copy        Prefix = "certlet-merge."
	IssuerState Prefix = "certlet-issuer."
	CRL         Prefix = "certlet-crl."
	Revocation  Prefix = "certlet-revoke."
	Backoff     Prefix = "certlet-backoff."
	Order       Prefix = "certlet-order."
	Challenge   Prefix = "certlet-challenge."
)

// All returns every kind of record, in the order of the manual's table.
//
// To add a kind, give it a constant above and an entry here, and run make generate. That reserves its name, tells backup
// and purge what to do with it, and adds it to the manual and to promises.txt.
func All() []Kind {
	return []Kind{
		{
			Where:       "A Certificate's Secret",
			Holds:       "A key and its certificate. Annotations `certlet.io/…` say who issued the certificate",
			Lifetime:    "Rewritten at each renewal",
			HoldsKey:    true,
			InInventory: true,
			Backup:      RestoreWithUsersData,
			Purge:       PurgeAsTarget,
		},
		{
			Where:       "`history.json` and `previous.key` in a root's Secret",
			Holds:       "The CA's earlier roots and cross-certificates, and the earlier roots' keys, which still sign CRLs",
			Lifetime:    "Until each earlier root is retired",
			HoldsKey:    true,
			InInventory: true,
			Backup:      RestoreWithUsersData,
			Purge:       PurgeAsTarget,
		},
		{
			Where:       "The Secret in an ACME Issuer's `privateKeySecretRef`",
			Holds:       "The key of the ACME account",
			Lifetime:    "Until you delete it",
			HoldsKey:    true,
			InInventory: true,
			Backup:      RestoreWithUsersData,
			Purge:       PurgeAsTarget,
		},
		{
			Name:        BuiltinCA,
			Holds:       "The key and certificate of the built-in CA",
			Lifetime:    "Rewritten at each rotation",
			HoldsKey:    true,
			InInventory: true,
			Backup:      RestoreAsCA,
			Purge:       PurgeAsTarget,
		},
		{
			Name:        BuiltinBundle,
			InConfigMap: true,
			Holds:       "The roots of the built-in CA, for pods to mount",
			Lifetime:    "Rewritten when the roots change",
			InInventory: true,
			Backup:      RestoreWithUsersData,
			Purge:       PurgeAsTarget,
		},
		{
			Prefix:   DamagedCA,
			Suffix:   "hash",
			Holds:    "A copy of the built-in CA's Secret, made before certlet overwrote it as damaged",
			Lifetime: "Until you delete it",
			HoldsKey: true,
			Backup:   RestoreFirst,
			Purge:    PurgeWithKeys,
		},
		{
			Prefix: Key,
			Suffix: "hash of the CA's name and key",
			Holds: "Which Issuers have published a CA and when, when its last certificate expires, what it has revoked, " +
				"and whether it is compromised. If certlet generated the CA's key, also a copy of that key",
			Lifetime: "Until a month after the CA's last certificate expires. For a compromised CA, until the CA expires",
			HoldsKey: true,
			Backup:   MergeFirst,
			Purge:    PurgeWithItsKey,
			PurgedAs: "the record of a CA",
		},
		{
			Prefix:   Guard,
			Suffix:   "kind and name of a credential",
			Holds:    "The last policy that was on a credential, and the CAs that the credential has held",
			Lifetime: "Permanent",
			Backup:   MergeFirst,
			Purge:    PurgeWithItsKey,
			PurgedAs: "the last policy of a credential",
		},
		{
			Prefix:   Binding,
			Suffix:   "kind and name",
			Holds:    "The credentials that an Issuer uses, or the server that a Kubeconfig's Secret is for",
			Lifetime: "Until the Issuer is deleted and has no policy. For a Kubeconfig's Secret, permanent",
			Backup:   MergeFirst,
			Purge:    PurgeWithItsKey,
			PurgedAs: "the credentials of an Issuer, or the server of a Kubeconfig",
		},
		{
			Prefix:   Leaked,
			Suffix:   "digit",
			Holds:    "The fingerprints of the keys of revoked certificates",
			Lifetime: "Until no certificate for those keys can be valid",
			Backup:   MergeFirst,
			Purge:    PurgeWithItsKey,
			PurgedAs: "the keys that were revoked",
		},
		{
			Prefix:   Given,
			Suffix:   "tenant and digit",
			Holds:    "The fingerprints of the certificates that a tenant got from Vault or an ACME CA, and may revoke",
			Lifetime: "Until those certificates have expired",
			Backup:   MergeFirst,
			Purge:    PurgeWithKeys,
			PurgedAs: "the certificates of a tenant",
		},
		{
			Prefix:   Tenant,
			Suffix:   "tenant and Issuer",
			Holds:    "The day on which a tenant last polled the signer, the roots that it holds, and counts of its certificates",
			Lifetime: "Until 30 days after that day",
			Backup:   MergeFirst,
			Purge:    PurgeWithKeys,
			PurgedAs: "what is known of a tenant",
		},
		{
			Prefix:   Copy,
			Suffix:   "hash",
			Holds:    "A copy of one of these records, from a backup, a command or a standby",
			Lifetime: "Until certlet has merged it into that record",
			HoldsKey: true,
			Backup:   RestoreFirst,
			Purge:    PurgeWithItsKey,
		},
		{
			Name:     Ledger,
			Holds:    "For each root, when its last leaf expires. Only earlier releases write it",
			Lifetime: "Until certlet has merged it into the records of those roots",
			Backup:   MergeFirst,
			Purge:    PurgeWithItsKey,
		},
		{
			Prefix:   IssuerState,
			Suffix:   "name",
			Holds:    "An Issuer's published roots, its ACME account and back-off, or its signer's last answer",
			Lifetime: "Until the Issuer is deleted and its replaced roots are retired",
			Backup:   RestoreIfMissing,
			Purge:    PurgeWithKeys,
			PurgedAs: "the roots or the account of an Issuer",
		},
		{
			Prefix:   CRL,
			Suffix:   "hash of the CA's name and key",
			Holds:    "The CRL that a CA signed last",
			Lifetime: "Until the CRL has expired and every certificate on it has expired",
			Backup:   RestoreIfMissing,
			Purge:    PurgeWithItsKey,
			PurgedAs: "the revocations of a CA",
		},
		{
			Prefix:   Revocation,
			Suffix:   "hash of the certificate or its serial number",
			Holds:    "A request from `certlet revoke`",
			Lifetime: "Until it is carried out, or the certificate expires",
			Backup:   RestoreLast,
			Purge:    PurgeWithItsKey,
		},
		{
			Prefix:   Backoff,
			Suffix:   "certificate",
			Holds:    "A copy of a Certificate's Secret that another writer keeps deleting",
			Lifetime: "Until that Secret has been left alone for a day",
			HoldsKey: true,
			Backup:   LeaveOut,
			Purge:    PurgeWithKeys,
		},
		{
			Prefix:   Order,
			Suffix:   "certificate",
			Holds:    "A pending order, such as an ACME order, with its key unless the order is a tenant's",
			Lifetime: "Until the certificate is stored, or is not wanted any more",
			HoldsKey: true,
			Backup:   LeaveOut,
			Purge:    PurgeWithKeys,
		},
		{
			Prefix:   Challenge,
			Suffix:   "hash",
			Holds:    "An ACME challenge",
			Lifetime: "Until no order needs it, and its DNS record or route is removed",
			Backup:   LeaveOut,
			Purge:    PurgeAlways,
		},
	}
}
