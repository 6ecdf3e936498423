package documents

import (
	"fmt"
	"strings"
	"testing"
)

func TestAHugeFileIsRefusedWithItsLimit(t *testing.T) {
	entries, values := fmt.Sprint("limit of ", maxEntries), fmt.Sprint("limit of ", maxObjectValues)
	many := func(text string) string { return strings.Repeat(text, maxEntries+1) }
	for name, c := range map[string]struct{ text, want string }{
		"flow list":     {"[" + many("a,") + "]", entries},
		"block list":    {many("- a\n"), entries},
		"empty items":   {many("-\r"), entries},
		"UTF-16":        {"\xff\xfe" + many("-\x00\n\x00"), entries},
		"block mapping": {many("a: b\n"), entries},
		"explicit keys": {many("? a\n"), entries},
		"JSON":          {"{" + many(`"a":1,`) + `"b":1}`, entries},
		"documents":     {many("---\n"), entries},
		"comments":      {many("#\n"), entries},
		"one object":    {"kind: A\nx: [" + strings.Repeat("a,", maxObjectValues) + "]", values},
		"anchors":       {"kind: A\nx: &x [" + strings.Repeat("a,", 500) + "]\ny: [" + strings.Repeat("*x,", 500) + "]", values},
		"bytes":         {strings.Repeat("a", MaxSize+1), "limit of 32 MiB"},
	} {
		if _, err := Read(strings.NewReader(c.text)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestALargeDumpIsRead(t *testing.T) {
	const count, item = 8000, `- apiVersion: cert-manager.io/v1
  kind: Certificate
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"cert-manager.io/v1","kind":"Certificate","metadata":{"name":"web"},"spec":{"dnsNames":["a.example"]}}
    creationTimestamp: "2026-01-01T00:00:00Z"
    name: web
    uid: 0a0a0a0a-1111-2222-3333-444444444444
  spec:
    dnsNames:
    - a.example
    issuerRef:
      name: corp
    secretName: web
`
	objects, err := Read(strings.NewReader("apiVersion: v1\nkind: List\nitems:\n" + strings.Repeat(item, count)))
	if err != nil || len(objects) != count {
		t.Errorf("got %d objects, %v", len(objects), err)
	}
}
