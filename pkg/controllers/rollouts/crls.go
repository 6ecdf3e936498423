package rollouts

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/dates"
	"github.com/certlet/certlet/internal/pki"
)

// crlMargin is how long before their copy of a CRL lapses that pods are restarted.
const crlMargin = 10 * 24 * time.Hour

// digest is a hash of the value. That of CRLs is "<hash of their entries>@<when the first lapses>@<hash of the value>".
func digest(value []byte) string {
	lists := pki.DecodeCRLs(value)
	if lists == nil {
		return names.Hash(value)
	}
	var contents []string
	var lapses time.Time
	for _, list := range lists {
		content := slices.Concat(list.RawIssuer, list.AuthorityKeyId)
		for _, entry := range list.RevokedCertificateEntries {
			content = append(content, entry.Raw...)
		}
		contents, lapses = append(contents, names.Hash(content)), dates.Earliest(lapses, list.NextUpdate)
	}
	slices.Sort(contents)
	return fmt.Sprintf("%s@%s@%s", names.Hash([]byte(strings.Join(contents, ""))), dates.Format(lapses), names.Hash(value))
}

// restartAt returns when pods that run with one digest need another that has the same entries, and else the zero time.
func restartAt(running, current string) time.Time {
	was, rest, _ := strings.Cut(running, "@")
	until, _, _ := strings.Cut(rest, "@")
	is, _, _ := strings.Cut(current, "@")
	lapses, err := time.Parse(time.RFC3339, until)
	if err != nil || was != is {
		return time.Time{}
	}
	return lapses.Add(-crlMargin)
}
