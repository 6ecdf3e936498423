package ca

import (
	"testing"
	"time"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
)

func TestWhenTheBuiltinCARotates(t *testing.T) {
	const year = 365 * 24 * time.Hour
	made := time.Date(2030, time.January, 7, 12, 0, 0, 0, time.UTC)
	key, err := pki.P256.Generate()
	if err != nil {
		t.Fatal(err)
	}
	pair, err := rootTemplate("certlet-ca", "team", pki.P256).SelfSign(key, pki.URLs{}, made)
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		exists  bool
		request string
		age     time.Duration
		want    bool
	}{
		"there is none":    {false, "", 0, true},
		"in its prime":     {true, "", 6 * year, false},
		"after two thirds": {true, "", 7 * year, true},
		"asked to":         {true, names.RequestRotate, 0, true},
		"compromised":      {true, names.RequestCompromised, 0, true},
		"dropping roots":   {true, names.RequestDropPrevious, 0, false},
	} {
		root := storage.TLS{Annotations: map[string]string{names.RequestAnnotation: c.request}}
		if c.exists {
			root.Pair, root.Recorded = pair, true
		}
		if got := rotationDue(root, made.Add(c.age)); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
