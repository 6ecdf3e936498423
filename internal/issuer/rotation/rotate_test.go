package rotation

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
)

const day = 24 * time.Hour

var now = time.Date(2030, time.January, 7, 12, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newRoot makes a key if it is given none.
func newRoot(name string, lifetime time.Duration, key crypto.Signer) *pki.Pair {
	if key == nil {
		key = must(pki.P256.Generate())
	}
	r := pki.Request{Subject: pkix.Name{CommonName: name}.ToRDNSequence(), Lifetime: lifetime, IsCA: true, KeyUsage: x509.KeyUsageCertSign}
	return must(r.SelfSign(key, pki.URLs{}, now))
}

// rotations returns roots, the oldest first, and the history of each.
func rotations(name func(int) string, until ...time.Time) ([]*pki.Pair, []pki.History) {
	roots, histories := []*pki.Pair{newRoot(name(0), 365*day, nil)}, []pki.History{nil}
	for i, end := range until {
		next := newRoot(name(i+1), 400*day, nil)
		roots, histories = append(roots, next), append(histories, must(extend(storage.TLS{Pair: roots[i], History: histories[i]}, next, end)))
	}
	return roots, histories
}

func numbered(i int) string { return fmt.Sprint("root ", i) }

func TestEveryLeafVerifiesAgainstEveryBundle(t *testing.T) {
	for _, name := range []func(int) string{numbered, func(int) string { return "root" }} {
		end := now.Add(90 * day)
		roots, histories := rotations(name, end, end, end, end)
		for i, root := range roots {
			ca := &pki.CA{Key: root.Key, Cert: root.Cert, Chain: histories[i].Chain(), Roots: root.Roots}
			leaf := must(ca.Issue(&pki.Request{DNSNames: []string{"web"}, Lifetime: day}, must(pki.P256.Generate()).Public(), pki.URLs{}, now))
			for j := range roots {
				if err := leaf.Verify(histories[j].Roots(roots[j].Cert), now); err != nil {
					t.Errorf("%s: leaf %d against bundle %d: %v", name(i), i, j, err)
				}
			}
		}
		// Without this, OpenSSL takes a cross-certificate of one name for self-signed.
		if cross := histories[1][0].Cross; !bytes.Equal(cross.AuthorityKeyId, roots[0].Cert.SubjectKeyId) ||
			cross.NotAfter.After(roots[0].Cert.NotAfter) {
			t.Error("the cross-certificate does not name its signer's key, or outlives it")
		}
	}
}

func TestRenewalWithTheSameKeyAddsNoHistory(t *testing.T) {
	old := newRoot("root", day, nil)
	next := newRoot("root", 2*day, old.Key)
	if got := must(extend(storage.TLS{Pair: old}, next, now)); len(got) != 0 {
		t.Errorf("got %d previous roots", len(got))
	}
}

func TestPruneKeepsTheWayToOlderRoots(t *testing.T) {
	_, histories := rotations(numbered, now.Add(2*day), now.Add(day), now.Add(999*day))
	last := histories[3][0].Root.NotAfter
	for _, c := range []struct {
		at, next time.Time
		left     int
	}{
		{now, now.Add(2 * day), 3}, {now.Add(day), now.Add(2 * day), 3}, {now.Add(2 * day), last, 1}, {last, time.Time{}, 0},
	} {
		if got, next := prune(histories[3], c.at); len(got) != c.left || !next.Equal(c.next) {
			t.Errorf("at %v: %d left until %v, want %d until %v", c.at, len(got), next, c.left, c.next)
		}
	}
}

func TestParseHistory(t *testing.T) {
	roots, histories := rotations(numbered, now, now)
	stored := must(json.Marshal(histories[2]))
	if again := must(json.Marshal(pki.ParseHistory(stored, roots[2].Cert))); !bytes.Equal(again, stored) {
		t.Errorf("read back as %s", again)
	}
	for text, root := range map[string]*x509.Certificate{
		string(stored): roots[1].Cert, "": roots[2].Cert, "[{}]": roots[2].Cert,
		`[{"root":null}]`: roots[2].Cert, `[{"root":"AAAA"}]`: roots[2].Cert,
	} {
		if got := pki.ParseHistory([]byte(text), root); got != nil {
			t.Errorf("%.30s: got a history of %d", text, len(got))
		}
	}
}
