// Package integration tests certlet as a process, under its own ServiceAccount's
// token, on a real control plane. Every test also fails on a 403, on a request
// outside the namespace, and on a key in a log, an Event or a status.
package integration

import (
	"os"
	"testing"

	"github.com/certlet/certlet/test/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// leaf is the spec of a Certificate with a key that is quick to make.
func leaf(name string, more ...string) string {
	spec := "secretName: " + name + "\ndnsNames: [" + name + ".example.test]\nprivateKey: {algorithm: ECDSA}\n"
	for _, line := range more {
		spec += line + "\n"
	}
	return spec
}

// issue makes such a Certificate, and returns it once it is Ready.
func issue(team *rig.Team, name string, more ...string) *rig.Pair {
	team.Helper()
	team.Put(name+".certificate", leaf(name, more...))
	team.Ready(name + ".certificate")
	return team.Pair(name)
}

// caIssuer makes a ca Issuer on a Secret of the same name.
func caIssuer(team *rig.Team, name string, data rig.Data) string {
	team.PutSecret(name, data)
	team.Put(name+".issuer", "ca: {secretName: "+name+"}")
	return "issuerRef: {name: " + name + "}"
}
