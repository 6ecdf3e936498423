package names

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"
)

func TestJoinGivesDistinctValidNames(t *testing.T) {
	seen := map[string]bool{}
	for length := 200; length <= 250; length++ {
		for _, end := range []string{".a", ".b", "-a"} {
			name := Join(IssuerStatePrefix, strings.Repeat("x", length)+end+strings.Repeat("y", 250-length))
			if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 || seen[name] || !Reserved(name) {
				t.Errorf("%s is taken, not reserved, or invalid: %v", name, problems)
			}
			seen[name] = true
		}
	}
}

func TestStoredNamesDoNotChange(t *testing.T) {
	if name, hash := Join(IssuerStatePrefix, "a"), Hash([]byte("abc")); name != "certlet-issuer.a" || hash != "ba7816bf8f01cfea" {
		t.Errorf("got %s and %s", name, hash)
	}
}

func TestReserved(t *testing.T) {
	for name, want := range map[string]bool{
		"certlet-ca": true, "certlet-order.a": true, "certlet-challenge.a": true, "certlet-ca-damaged.a": true,
		"certlet-ca2": false, "certlet-issuer": false, "web": false,
	} {
		if Reserved(name) != want {
			t.Errorf("%s: want reserved to be %t", name, want)
		}
	}
}
