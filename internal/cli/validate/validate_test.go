package validate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/certlet/certlet/internal/api/documents"
)

func TestObject(t *testing.T) {
	const valid = "kind: ConfigMap\nmetadata: {name: shop.certificate, labels: {certlet.io/kind: Certificate}}\ndata:\n  spec: |\n" +
		"    secretName: shop\n    dnsNames: [shop.example.com]\n"
	const theirs = "{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: corp}, spec: {selfSigned: {}}}"
	for input, want := range map[string]string{
		valid:  "<nil>",
		theirs: "<nil>",
		strings.Replace(theirs, "selfSigned", "venafi", 1):                                    "venafi: is not supported",
		"{kind: Ingress, metadata: {annotations: {certlet.io/isuer: a}}}":                     "did you mean certlet.io/issuer?",
		strings.Replace(valid, "dnsNames", "dnsName", 1):                                      "did you mean dnsNames?",
		strings.Replace(valid, "spec: |", "spec:", 1):                                         "write spec: |",
		strings.Replace(valid, "certlet.io/kind", "certlet/kind", 1):                          "lacks the label",
		"{kind: Service, metadata: {annotations: {certlet.io/serving-cert-secret: Web_TLS}}}": "secretName",
	} {
		objects, _ := documents.Read(strings.NewReader(input))
		if ours, err := Object(objects[0]); !ours || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s\ngave %t, %v", input, ours, err)
		}
	}
}

func TestASpecInBinaryDataIsReadAsTheDaemonReadsIt(t *testing.T) {
	const header = "kind: ConfigMap\nmetadata: {name: a.certificate, labels: {certlet.io/kind: Certificate}}\nbinaryData:\n  spec: "
	const utf16 = "//5zAGUAYwByAGUAdABOAGEAbQBlADoAIABhAAoAYwBvAG0AbQBvAG4ATgBhAG0AZQA6ACAAYQA="
	for encoded, want := range map[string]string{utf16: "<nil>", "not base64": "binaryData.spec is not base64"} {
		objects, _ := documents.Read(strings.NewReader(header + encoded))
		if ours, err := Object(objects[0]); !ours || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s\ngave %t, %v", encoded, ours, err)
		}
	}
}
