package rig

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"math/big"
	"slices"
	"time"

	"github.com/certlet/certlet/internal/pki"
)

// FillCRL replaces the stored list of the CA in a Secret with one of so many entries, each as large as they get.
func (t *Team) FillCRL(caSecret string, count int) {
	t.Helper()
	ca, now := t.Pair(caSecret), t.Now()
	name := "certlet-crl." + pki.ID(ca.Leaf)
	last := Must(x509.ParseRevocationList(t.Secret(name).Data["crl.der"]))
	list := &x509.RevocationList{Number: new(big.Int).Add(last.Number, big.NewInt(1)), ThisUpdate: now, NextUpdate: last.NextUpdate}
	for range count {
		list.RevokedCertificateEntries = append(list.RevokedCertificateEntries, x509.RevocationListEntry{
			SerialNumber: Must(rand.Int(rand.Reader, new(big.Int).Lsh(big.NewInt(1), 159))), RevocationTime: now, ReasonCode: 1,
		})
	}
	t.PutSecret(name, Data{
		"crl.der":    Must(x509.CreateRevocationList(rand.Reader, list, ca.Leaf, ca.PrivateKey.(crypto.Signer))),
		"state.json": Must(json.Marshal(slices.Repeat([]int64{now.Add(90 * 24 * time.Hour).Unix()}, count))),
	})
}
