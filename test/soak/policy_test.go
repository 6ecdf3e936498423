package soak

import (
	"crypto/x509"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/certlet/certlet/test/rig"
)

const (
	policyAnnotation        = "certlet.io/policy"
	trustDomain, podAddress = "pods.test", "10.0.0.7"
	// maxLifetime is the policies' maxDuration, with the minute by which certificates are backdated.
	maxLifetime = 30*24*time.Hour + time.Minute

	vaultPolicy = `[{dnsNames: ["*.vault.test"]}]`
	// corpPolicy gives the team one zone, whose number rises with each change.
	corpPolicy = `
- {dnsNames: ["*.zone%d.test"], maxDuration: 30d}
- {namespaces: ["team-*"], dnsNames: ["*.{namespace}.tenants.test"], maxDuration: 30d}
- {dnsNames: ["web.{namespace}.svc"], commonNames: [shop], ipRanges: [10.0.0.0/8], uris: ["spiffe://` + trustDomain + `/**"]}`
)

// guardedIssuer is one with a policy.
type guardedIssuer struct {
	team *rig.Team
	name string
	// allowed is the domain that it signs for now. It refuses, or is about to, those of others.
	allowed string
	others  []string
}

func zone(number int) string { return fmt.Sprintf("zone%d.test", number) }

func (c *campaign) guardedIssuers() []guardedIssuer {
	now, tenants := c.watcher.zone(), c.tenant.Namespace+".tenants.test"
	return []guardedIssuer{
		{c.team, "corp", zone(now), []string{zone(now - 1), zone(now / 2), zone(now + 1), tenants}},
		{c.team, "vault", "vault.test", []string{"deeper.vault.test", zone(now)}},
		{c.tenant, "shared", tenants, []string{c.team.Namespace + ".tenants.test", zone(now)}},
	}
}

func (i guardedIssuer) spec(domain string, host int) string {
	return fmt.Sprintf("issuerRef: {name: %s}\ndnsNames: [n%d.%s]\n", i.name, host, domain)
}

// anySpec returns one that the policy may refuse, or whose certificate the clock's steps may outrun.
func (i guardedIssuer) anySpec(random *rand.Rand) string {
	allowed := i.spec(i.allowed, random.IntN(100))
	switch dice := random.IntN(20); {
	case dice < 4:
		return i.spec(i.others[random.IntN(len(i.others))], random.IntN(100))
	case dice < 5:
		return allowed + "uris: ['spiffe://" + trustDomain + "/admin']"
	case dice < 6:
		return allowed + "isCA: true"
	case dice < 10:
		return allowed + "duration: 1h"
	}
	return allowed
}

// changePolicy moves the team on to the next zone.
func (c *campaign) changePolicy() {
	next := c.watcher.openZone()
	c.team.Eventually(func() error {
		return patchSecret(c.team.Context(), c.team, "corp",
			fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, policyAnnotation, fmt.Sprintf(corpPolicy, next)))
	})
	c.watcher.closeZone(next - 1)
}

// zones is the history of corp's policy.
type zones struct {
	newest int
	// closed has the working time at which each ended.
	closed map[int]time.Duration
}

func (w *watcher) zone() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.zones.newest
}

func (w *watcher) openZone() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.zones.newest++
	return w.zones.newest
}

func (w *watcher) closeZone(number int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.zones.closed[number] = w.worked
}

var (
	zoneName  = regexp.MustCompile(`^n\d+\.zone(\d+)\.test$`)
	vaultName = regexp.MustCompile(`^n\d+\.vault\.test$`)
)

// checkPolicy judges a new certificate in a namespace by who signed it. A policy that has changed holds for as long as a cache may lag.
func (w *watcher) checkPolicy(namespace string, leaf *x509.Certificate) error {
	signer := leaf.Issuer.CommonName
	if signer != "corp" && signer != "Vault root" {
		return nil
	} else if leaf.IsCA || len(leaf.DNSNames) != 1 || len(leaf.URIs)+len(leaf.IPAddresses)+len(leaf.EmailAddresses) > 0 {
		return errors.New("it is a CA, or has more than one DNS name")
	}
	name := leaf.DNSNames[0]
	switch inZone := zoneName.FindStringSubmatch(name); {
	case signer != "corp" && vaultName.MatchString(name):
		return nil
	case signer != "corp":
	case leaf.NotAfter.Sub(leaf.NotBefore) > maxLifetime:
		return fmt.Errorf("it lasts for %s", leaf.NotAfter.Sub(leaf.NotBefore))
	case strings.HasSuffix(name, "."+namespace+".tenants.test"):
		return nil
	case inZone != nil && namespace == w.team.Namespace:
		number := rig.Must(strconv.Atoi(inZone[1]))
		if at, closed := w.zones.closed[number]; number > 0 && number <= w.zones.newest && (!closed || w.worked-at <= maxLag) {
			return nil
		}
	}
	return fmt.Errorf("it is for %s", name)
}

// sawIdentity checks what a pod was given.
func (w *watcher) sawIdentity(pod callingPod, leaf *x509.Certificate) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.issued["pods"]++
	got := fmt.Sprintln(leaf.Issuer, leaf.Subject, leaf.URIs, leaf.IPAddresses, leaf.DNSNames, leaf.IsCA)
	want := fmt.Sprintf("CN=corp CN=shop [spiffe://%s/ns/%s/sa/shop] [%s] [web.%[2]s.svc] false\n",
		trustDomain, w.team.Namespace, pod.certified)
	if got != want {
		w.team.Errorf("a pod's certificate is outside its policy:\ngot  %swant %s", got, want)
	}
}
