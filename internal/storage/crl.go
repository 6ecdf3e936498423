package storage

import (
	"crypto/x509"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/pkg/controllers"
)

// RevocationList is the Secret certlet-crl.<pki.ID of a CA>: the CRL that was last signed from the CA's record.
// It belongs to the CA and not to an Issuer, so that no edit of a ConfigMap can lose it.
type RevocationList struct {
	*x509.RevocationList
	// Expiries has, for each entry, when its certificate expires, in Unix seconds.
	Expiries []int64
	// End is when the list has lapsed, and all the certificates on it have expired.
	End     time.Time
	serials map[string]bool
}

// NewRevocationList indexes a CRL. expiries has one time for each of its entries.
func NewRevocationList(crl *x509.RevocationList, expiries []int64) *RevocationList {
	list := &RevocationList{RevocationList: crl, Expiries: expiries, End: crl.NextUpdate, serials: make(map[string]bool, len(expiries))}
	for i, entry := range crl.RevokedCertificateEntries {
		list.serials[pki.SerialText(entry.SerialNumber)] = true
		list.End = dates.Latest(list.End, time.Unix(expiries[i], 0))
	}
	return list
}

// ReadRevocationList takes a damaged Secret for an error, since an empty list would let every revoked certificate back in.
func ReadRevocationList(secret *corev1.Secret) (*RevocationList, error) {
	crl, err := x509.ParseRevocationList(secret.Data[names.CRLKey])
	expiries := ReadState[[]int64](secret)
	if err != nil || crl.Number == nil || !crl.Number.IsInt64() || len(expiries) != len(crl.RevokedCertificateEntries) {
		return nil, controllers.Problemf("InvalidCRL",
			"Secret %s no longer holds a CA's revocations; restore it from a backup, or delete it and revoke those certificates again", secret.Name)
	}
	return NewRevocationList(crl, expiries), nil
}

// Has reports whether the list names a serial number, which is in the form of pki.Serial.
func (l *RevocationList) Has(serial string) bool { return l.serials[serial] }

// Data returns the keys in which the list is stored.
func (l *RevocationList) Data() (Data, error) {
	expiries, err := json.Marshal(l.Expiries)
	return Data{names.CRLKey: l.Raw, names.StateKey: expiries}, err
}
