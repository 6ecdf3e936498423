// Package records defines each kind of record that certlet stores for itself. The list is in list.go. The reserved
// names, certlet backup, certlet purge and the table in docs/backup.md all come from that list.
//
// The names are part of the storage format, so none may change.
package records

import (
	"strings"

	"github.com/certlet/certlet/internal/api/names"
)

// Kind describes one kind of record. Exactly one of Name, Prefix and Where is set.
type Kind struct {
	// Name is the name of a record of which a namespace has at most one.
	Name string
	// Prefix begins the name of each record of this kind. Suffix tells the manual's reader what follows the prefix.
	Prefix Prefix
	Suffix string
	// Where tells the manual's reader how to find a record in a Secret that the user names. No name identifies such a
	// record, so backup and purge treat it like any other Secret that certlet writes for an object.
	Where string
	// InConfigMap is set if the record is a ConfigMap. All other records are Secrets.
	InConfigMap bool

	// Holds and Lifetime are for the manual.
	Holds, Lifetime string
	// HoldsKey is set if the record can contain a private key.
	HoldsKey bool
	// InInventory is set if the search for expiring certificates looks inside the record.
	InInventory bool

	Backup BackupRule
	Purge  PurgeRule
	// PurgedAs is what certlet purge calls the record. If it is empty, purge uses a general description.
	PurgedAs string
}

// BackupRule says whether certlet backup includes a record, and where. The place matters, because a running certlet
// acts on each manifest as soon as kubectl has applied it.
type BackupRule int

const (
	// LeaveOut is for work in progress, which starts afresh after a restore.
	LeaveOut BackupRule = iota + 1
	// RestoreFirst puts the record before every other Secret, so that certlet finds it when it first needs it.
	// A restore overwrites the live record, so this rule does not suit a key that can change.
	RestoreFirst
	// MergeFirst is RestoreFirst for a copy of the record under another name, so that a restore overwrites nothing.
	// certlet merges the copy into the live record.
	MergeFirst
	// RestoreIfMissing puts a copy under another name, after the MergeFirst records. certlet uses it only if there is no live record.
	RestoreIfMissing
	// RestoreAsCA puts the record after the RestoreFirst records, because its arrival makes certlet create an Issuer.
	// The record is included even without certlet's label, since the user may have supplied the CA.
	RestoreAsCA
	// RestoreWithUsersData puts the record among the Secrets or ConfigMaps that the user names.
	RestoreWithUsersData
	// RestoreLast puts the record after the Issuers and Certificates that it refers to.
	RestoreLast
)

// PurgeRule says what certlet purge does with a record.
type PurgeRule int

const (
	// PurgeAlways deletes the record even without --keys, because a certlet that is installed later would not miss it.
	PurgeAlways PurgeRule = iota + 1
	// PurgeWithKeys deletes the record only with --keys. It is the rule for a record that holds a key.
	PurgeWithKeys
	// PurgeWithItsKey is PurgeWithKeys for a record that must stay if purge leaves the key or the credential that it is about.
	PurgeWithItsKey
	// PurgeAsTarget is for a record that users may also write to. It is deleted only if certlet created it and it holds
	// nothing of theirs. A Secret is left untouched without --keys.
	PurgeAsTarget
)

// Prefix begins the names of all the records of one kind.
type Prefix string

// Name returns the name of one record. A name that would be too long is shortened with a hash.
func (p Prefix) Name(suffix string) string { return names.Join(string(p), suffix) }

// Matches reports whether name is the name of a record of this kind.
func (p Prefix) Matches(name string) bool { return strings.HasPrefix(name, string(p)) }

// Trim returns what follows the prefix in the name of a record.
func (p Prefix) Trim(name string) string { return strings.TrimPrefix(name, string(p)) }

// kinds is built once, since every Secret's name is looked up in it.
var kinds = All()

// OfSecret returns the kind of record that a Secret is, going by its name. It reports false if the name is not reserved.
func OfSecret(name string) (Kind, bool) {
	for _, kind := range kinds {
		if !kind.InConfigMap && kind.matches(name) {
			return kind, true
		}
	}
	return Kind{}, false
}

// Reserved reports whether only certlet may choose this name for a Secret.
func Reserved(secret string) bool {
	_, isRecord := OfSecret(secret)
	return isRecord
}

func (k Kind) matches(name string) bool {
	if k.Prefix != "" {
		return k.Prefix.Matches(name)
	}
	return k.Name != "" && k.Name == name
}
