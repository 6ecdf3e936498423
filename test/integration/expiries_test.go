package integration

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/certlet/certlet/test/rig"
)

const storedExpiry = "certlet_stored_certificate_expiry_timestamp_seconds"

func useExpiries(team *rig.Team) {
	team.PutSecret("foreign", rig.Data{"notes": []byte("-----BEGIN CERTIFICATE-----\ncut short")})
	team.AwaitEvent("Warning DamagedCertificate Secret/foreign", "notes")
	// Or each restart would warn again.
	team.DeleteSecret("foreign")
}

// storedRows returns what status --all shows of certificates, in its order, but for the cluster's CA.
func storedRows(team *rig.Team) (rows []string) {
	var entries []struct {
		Kind, Name, Reason string
		Stored             *struct {
			Key, Subject, WrittenBy string
			Orphaned                bool
		}
	}
	out, _ := team.Try("", rig.Must(team.Binary()), "status", "--all", "-o", "json")
	team.Check(json.Unmarshal([]byte(out), &entries))
	for _, e := range entries {
		if e.Stored != nil && e.Name != "kube-root-ca.crt" {
			subject, _, _ := strings.Cut(e.Stored.Subject, " ")
			rows = append(rows, fmt.Sprintf("%s/%s %s %s %s %s %t", e.Kind, e.Name, e.Stored.Key, subject, e.Reason, e.Stored.WrittenBy,
				e.Stored.Orphaned))
		}
	}
	return rows
}

func TestOtherCertificatesShowInStatusAndMetrics(t *testing.T) {
	team := rig.Parallel(t)
	certificate := func(name string, days int) []byte { return team.CA(name, "-days", fmt.Sprint(days))["tls.crt"] }
	saved := strings.ReplaceAll("issued by hand\n"+string(certificate("two", 2)), "\n", "\r\n")
	team.PutSecret("legacy", rig.Data{"server.pem": []byte(saved)})
	team.Contains(team.Fails("status", "--all"), "legacy", "ExpiringSoon", "no certlet leads")

	certlet := team.Run("--controllers=*,expiries")
	team.PutSecret("remote", rig.Data{"config": []byte("users:\n- user:\n    client-certificate-data: " +
		base64.StdEncoding.EncodeToString(certificate("twenty", 20)))})
	der := team.File("ca.der", rig.Certificates(certificate("thirty", 30))[0].Raw)
	team.Kubectl("create", "configmap", "binary", "--from-file="+der)
	team.Put("trust.bundle", fmt.Sprintf("sources: [inLine: %q]\ntarget: {configMap: {name: trust}, additionalFormats: {pkcs12: {key: p12}}}",
		slices.Concat(certificate("forty", 40), certificate("fifty", 50))))
	issue(team, "web", "duration: 1h")
	issue(team, "old", "duration: 60d")
	team.Delete("old.certificate")
	team.Certlet("status", "--wait")

	if got, want := storedRows(team), []string{
		"Secret/legacy server.pem CN=two ExpiringSoon  false",
		"Secret/remote config CN=twenty Valid  false",
		"ConfigMap/binary ca.der CN=thirty Valid  false",
		"ConfigMap/trust ca.crt CN=forty Valid Bundle/trust false",
		"ConfigMap/trust ca.crt CN=fifty Valid Bundle/trust false",
		"Secret/old tls.crt DNS:old.example.test Valid Certificate/old true",
		"Secret/old ca.crt CN=certlet-ca Valid Certificate/old true",
	}; !slices.Equal(got, want) {
		t.Errorf("got:\n%s", strings.Join(got, "\n"))
	}
	team.Contains(team.Shell("certlet status 2>&1"), "such as in Secret/legacy", "--all")
	team.Contains(team.Fails("status", "--all"), "Certificate/old (orphaned)", "\nCertificate ", `"CN=two" in server.pem expires at`)
	for want, args := range [][]string{{"--all", "--expiring-within=1d"}, {"--all", "web"}, {"--all"}} {
		if got := exitStatus(team, append([]string{"status"}, args...)...); got != want {
			t.Errorf("%v: exit status %d, want %d", args, got, want)
		}
	}

	series := func(present []string, absent ...string) {
		t.Helper()
		team.Eventually(func() error {
			page, err := certlet.Get("/metrics")
			var lines string
			for line := range strings.Lines(page) {
				if strings.HasPrefix(line, storedExpiry) {
					lines += line
				}
			}
			if slices.ContainsFunc(absent, func(part string) bool { return strings.Contains(lines, part) }) {
				return fmt.Errorf("one of %q is in:\n%s", absent, lines)
			}
			return errors.Join(err, rig.Holds(lines, present...))
		})
	}
	two := float64(rig.Certificates(team.Read("two.crt"))[0].NotAfter.Unix())
	series([]string{fmt.Sprintf(`key="server.pem",kind="Secret",name="legacy",subject="CN=two"} %g`, two),
		"CN=twenty", "CN=thirty", "CN=forty", "CN=fifty", `name="old"`}, `name="web"`, `name="certlet-ca`)

	team.DeleteSecret("legacy")
	team.PutSecret("remote", rig.Data{"config": certificate("ninety", 90)})
	issue(team, "old", "duration: 60d")
	series([]string{"CN=ninety"}, "CN=two", "CN=twenty", `name="old"`)
	team.Certlet("status", "--all")
}
