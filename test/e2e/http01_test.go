package e2e

import (
	"crypto/tls"
	"testing"

	"github.com/certlet/certlet/test/rig"
)

// certlet gets no flag: its self-check and the CA both find the name in DNS, and come through port 80.
func TestHTTP01ThroughTraefik(t *testing.T) {
	team := newTenant(t)
	team.installChart("{}")
	team.assignUser("certlet")
	ca := team.acmeIssuer()
	host := team.ingress()
	team.Ready("site.certificate")

	visitor := tls.Dialer{NetDialer: dialer, Config: &tls.Config{RootCAs: rig.Pool(rig.Must(ca.Root(0)))}}
	team.Eventually(func() error {
		conn, err := visitor.DialContext(t.Context(), "tcp", host+".:443")
		if err != nil {
			return err
		}
		return conn.Close()
	})

	team.NoSecret("certlet-order.", "certlet-challenge.")
	if got := team.Kubectl("get", "ingresses", "-o", "name"); got != "ingress.networking.k8s.io/site\n" {
		t.Errorf("the solver's Ingress was left behind:\n%s", got)
	}
}
