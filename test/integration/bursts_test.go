package integration

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/certlet/certlet/test/rig"
)

func TestEachCertificateOfABurstHasAnEventOrASummary(t *testing.T) {
	const count = 120
	team := rig.Parallel(t)
	for i := range count {
		team.Put(fmt.Sprintf("c%d.certificate", i), fmt.Sprintf("{secretName: c%d, dnsNames: [a.test], privateKey: {algorithm: ECDSA}}", i))
	}
	team.Put("lost.certificate", "{secretName: lost, dnsNames: [a.test], issuerRef: {name: missing}}")
	certlet := team.Run()
	team.AwaitEvent("Warning IssuerNotFound ConfigMap/lost.certificate")
	summary := regexp.MustCompile(`Normal Issued ServiceAccount/.* (\d+) more Issued Events`)
	team.Eventually(func() error {
		events := strings.Join(team.Events(), "\n")
		told := strings.Count(events, "Normal Issued ConfigMap/")
		for _, match := range summary.FindAllStringSubmatch(events, -1) {
			told += rig.Must(strconv.Atoi(match[1]))
		}
		if logged := strings.Count(certlet.Log(), `reason="Issued"`); told != count || logged != count {
			return fmt.Errorf("the Events tell of %d certificates and the log of %d:\n%s", told, logged, events)
		}
		return nil
	})
}
