package expiries_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/testing/controllertest"
	"github.com/certlet/certlet/internal/testing/inprocess"
)

func certificate(name, duration string) string {
	return inprocess.Object(objects.Certificate, name,
		fmt.Sprintf("{secretName: %s, dnsNames: [%[1]s.test], duration: %s, privateKey: {algorithm: ECDSA}}", name, duration))
}

// storedRows returns what status --all shows of stored certificates, in its order.
func storedRows(s *controllertest.Story) []string {
	var entries []struct {
		Kind, Name, Reason string
		Stored             *struct {
			Key, Subject, WrittenBy string
			Orphaned                bool
		}
	}
	s.Must(json.Unmarshal([]byte(s.Subcommand("status", "--all", "-o", "json").Stdout), &entries))

	var rows []string
	for _, e := range entries {
		if e.Stored == nil {
			continue
		}
		subject, _, _ := strings.Cut(e.Stored.Subject, " ")
		rows = append(rows, fmt.Sprintf("%s/%s %s %s %s %s %t", e.Kind, e.Name, e.Stored.Key, subject, e.Reason, e.Stored.WrittenBy,
			e.Stored.Orphaned))
	}
	return rows
}

// daemonExports checks the daemon's series of stored certificates for parts that must be there, and parts that must not.
func daemonExports(s *controllertest.Story, present []string, absent ...string) {
	s.T.Helper()
	page, err := s.Network.Get(s.Context(), "http://"+controllertest.Namespace+":9402/metrics")
	s.Must(err)

	var series string
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, "certlet_stored_certificate_expiry_timestamp_seconds") {
			series += line
		}
	}
	s.ExpectText(series, present...)
	for _, part := range absent {
		if strings.Contains(series, part) {
			s.T.Errorf("%q is in:\n%s", part, series)
		}
	}
}

// storeInEveryForm stores certificates in a kubeconfig, as DER, in a Bundle's target, and in the Secrets of two
// Certificates, one of which it then deletes.
func storeInEveryForm(s *controllertest.Story) {
	kubeconfig := "users:\n- user:\n    client-certificate-data: " + base64.StdEncoding.EncodeToString(s.SelfSignedPEM("twenty", 20*day))
	s.Put(secret("remote", []byte(kubeconfig)), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: controllertest.Namespace, Name: "binary"},
		BinaryData: map[string][]byte{"ca.der": s.Certificates(string(s.SelfSignedPEM("thirty", 30*day)))[0].Raw},
	})

	roots := slices.Concat(s.SelfSignedPEM("forty", 40*day), s.SelfSignedPEM("fifty", 50*day))
	bundle := fmt.Sprintf("{sources: [inLine: %q], target: {configMap: {name: trust}, additionalFormats: {pkcs12: {key: p12}}}}", roots)
	s.Apply(inprocess.Object(objects.Bundle, "trust", bundle) + certificate("web", "1h") + certificate("old", "60d"))
	s.Succeeds("status", "--wait")
	s.Must(s.Client.CoreV1().ConfigMaps(controllertest.Namespace).Delete(s.Context(), "old.certificate", metav1.DeleteOptions{}))
	time.Sleep(time.Minute)
}

func TestOtherCertificatesShowInStatusAndMetrics(t *testing.T) {
	controllertest.RunStory(t, func(s *controllertest.Story) {
		s.StopDaemon()
		saved := strings.ReplaceAll("issued by hand\n"+string(s.SelfSignedPEM("two", 2*day)), "\n", "\r\n")
		s.Put(secret("legacy", []byte(saved)))
		s.ExpectText(s.Exits(2, "status", "--all"), "legacy", "ExpiringSoon", "no certlet leads")

		s.StartDaemon()
		storeInEveryForm(s)
		want := []string{
			"Secret/legacy server.pem CN=two ExpiringSoon  false",
			"Secret/remote server.pem CN=twenty Valid  false",
			"ConfigMap/binary ca.der CN=thirty Valid  false",
			"ConfigMap/trust ca.crt CN=forty Valid Bundle/trust false",
			"ConfigMap/trust ca.crt CN=fifty Valid Bundle/trust false",
			"Secret/old tls.crt DNS:old.test Valid Certificate/old true",
			"Secret/old ca.crt CN=certlet-ca Valid Certificate/old true",
		}
		if got := storedRows(s); !slices.Equal(got, want) {
			s.T.Errorf("status shows:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
		s.ExpectText(s.Exits(0, "status"), "such as in Secret/legacy", "--all")
		s.ExpectText(s.Exits(2, "status", "--all"), "Certificate/old (orphaned)", "\nCertificate ", `"CN=two" in server.pem expires at`)
		s.Exits(0, "status", "--all", "--expiring-within=1d")
		s.Exits(1, "status", "--all", "web")
		daemonExports(s, []string{"CN=two", "CN=twenty", "CN=thirty", "CN=forty", "CN=fifty", `name="old"`}, `name="web"`, `name="certlet-ca`)

		s.Must(s.Client.CoreV1().Secrets(controllertest.Namespace).Delete(s.Context(), "legacy", metav1.DeleteOptions{}))
		s.Put(secret("remote", s.SelfSignedPEM("ninety", 90*day)))
		s.Apply(certificate("old", "60d"))
		time.Sleep(time.Minute)
		daemonExports(s, []string{"CN=ninety"}, "CN=two", "CN=twenty", `name="old"`)
		s.Exits(0, "status", "--all")
	}, "--controllers=*,expiries")
}
