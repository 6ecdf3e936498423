package pki

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"testing"
	"time"
)

// rotations returns roots, the oldest first, and the history of each.
func rotations(name func(int) string, until ...time.Time) ([]*Pair, []History) {
	roots, histories := []*Pair{newRoot(name(0), 365*day)}, []History{nil}
	for i, end := range until {
		next := newRoot(name(i+1), 400*day)
		roots, histories = append(roots, next), append(histories, must(histories[i].Rotate(roots[i], next.Cert, end)))
	}
	return roots, histories
}

func numbered(i int) string { return fmt.Sprint("root ", i) }

func TestEveryLeafVerifiesAgainstEveryBundle(t *testing.T) {
	for _, name := range []func(int) string{numbered, func(int) string { return "root" }} {
		end := now.Add(90 * day)
		roots, histories := rotations(name, end, end, end, end)
		for i, root := range roots {
			leaf := issue(&CA{Key: root.Key, Cert: root.Cert, Chain: histories[i].Chain(), Roots: root.Roots}, leafRequest())
			for j := range roots {
				if err := leaf.Verify(histories[j].Roots(roots[j].Cert), now); err != nil {
					t.Errorf("%s: leaf %d against bundle %d: %v", name(i), i, j, err)
				}
			}
		}
		// Without this, OpenSSL takes a cross-certificate of one name for self-signed.
		if cross := histories[1][0].Cross; !bytes.Equal(cross.AuthorityKeyId, roots[0].Cert.SubjectKeyId) || cross.NotAfter.After(roots[0].Cert.NotAfter) {
			t.Error("the cross-certificate does not name its signer's key, or outlives it")
		}
	}
}

func TestRenewalWithTheSameKeyAddsNoHistory(t *testing.T) {
	old := newRoot("root", day)
	next := must(caRequest("root", 2*day).SelfSign(old.Key, URLs{}, now))
	if got := must(History{}.Rotate(old, next.Cert, now)); len(got) != 0 {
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
		if got, next := histories[3].Prune(c.at); len(got) != c.left || !next.Equal(c.next) {
			t.Errorf("at %v: %d left until %v, want %d until %v", c.at, len(got), next, c.left, c.next)
		}
	}
}

func TestParseHistory(t *testing.T) {
	roots, histories := rotations(numbered, now, now)
	stored := must(json.Marshal(histories[2]))
	if again := must(json.Marshal(ParseHistory(stored, roots[2].Cert))); !bytes.Equal(again, stored) {
		t.Errorf("read back as %s", again)
	}
	for text, root := range map[string]*x509.Certificate{
		string(stored): roots[1].Cert, "": roots[2].Cert, "[{}]": roots[2].Cert, `[{"root":null}]`: roots[2].Cert, `[{"root":"AAAA"}]`: roots[2].Cert,
	} {
		if got := ParseHistory([]byte(text), root); got != nil {
			t.Errorf("%.30s: got a history of %d", text, len(got))
		}
	}
}
