package pki

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func TestFind(t *testing.T) {
	pair := newRoot("first", time.Hour)
	first, second := pair.Cert, newRoot("second", time.Hour).Cert
	one, two := string(EncodeCertificates(first)), string(EncodeCertificates(second))
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	kubeconfig := "clusters:\n- cluster:\n    certificate-authority-data: " + encode("# our CA\n"+one) +
		"\r\nusers:\n- user:\n    client-certificate-data: \"" + encode(two) + "\"\n    client-key-data: " + encode(string(keyPEM(pair)))
	both := []*x509.Certificate{first, second}

	for name, test := range map[string]struct {
		data    string
		want    []*x509.Certificate
		damaged int
	}{
		"PEM":                  {data: one + two, want: both},
		"twice":                {data: one + two + one, want: both},
		"text and a key":       {data: "\uFEFFsubject=first\n" + one + string(keyPEM(pair)) + "Bag Attributes\n" + two + "end", want: both},
		"CRLF":                 {data: strings.ReplaceAll(one+two, "\n", "\r\n"), want: both},
		"on one line":          {data: strings.ReplaceAll(one+two, "\n", ""), want: both},
		"indented in YAML":     {data: "ca: |\n    " + strings.ReplaceAll(one+two, "\n", "\n    "), want: both},
		"in JSON":              {data: string(must(json.Marshal([]string{one, strings.ReplaceAll(two, "\n", "\r\n")}))), want: both},
		"UTF-16":               {data: must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(one + two)), want: both},
		"DER":                  {data: string(slices.Concat(first.Raw, second.Raw)), want: both},
		"DER in a container":   {data: "\xfe\xed\xfe\xed\x30\x82" + string(first.Raw) + "\x00\x05X.509" + string(second.Raw), want: both},
		"DER in base64":        {data: "<X509Certificate>" + encode(string(first.Raw)) + "</X509Certificate>", want: both[:1]},
		"kubeconfig":           {data: kubeconfig, want: both},
		"encoded kubeconfig":   {data: encode(kubeconfig), want: both},
		"one is cut short":     {data: one[:200] + "\n" + two, want: both[1:], damaged: 1},
		"a placeholder":        {data: "-----BEGIN CERTIFICATE-----\n...\n-----END CERTIFICATE-----", damaged: 1},
		"a key":                {data: string(keyPEM(pair)) + string(must(x509.MarshalPKCS8PrivateKey(pair.Key)))},
		"a megabyte of zeroes": {data: strings.Repeat("0", 1<<20)},
		"nothing":              {},
	} {
		if got, damaged := Find([]byte(test.data)); !sameCerts(got, test.want...) || damaged != test.damaged {
			t.Errorf("%s: found %d and %d damaged, want %d and %d", name, len(got), damaged, len(test.want), test.damaged)
		}
	}
}

func TestFindTakesWhatGoRefuses(t *testing.T) {
	cert := newRoot("odd", time.Hour).Cert
	// There is no version 10.
	raw := bytes.Replace(cert.Raw, []byte{0xa0, 3, 2, 1, 2}, []byte{0xa0, 3, 2, 1, 9}, 1)
	if got, _ := Find(raw); len(got) != 1 || ParseError(got[0]) == nil || !got[0].NotAfter.Equal(cert.NotAfter) {
		t.Errorf("found %v", got)
	}
}
