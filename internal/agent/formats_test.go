package agent

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/certlet/certlet/internal/api/sidecar"
)

func TestTheKeyIsPrivateOnlyInAPodOfOneUser(t *testing.T) {
	for oneUser, keyMode := range map[bool]fs.FileMode{false: 0o644, true: 0o600} {
		dir := directory(t.TempDir())
		i := newCA().identity(time.Hour)
		i.oneUser = oneUser
		check(t, dir.save(i, sidecar.Formats{PKCS12: true}))
		for name, want := range map[string]fs.FileMode{keyFile: keyMode, keystoreFile: keyMode, certFile: 0o644, truststoreFile: 0o644} {
			if got := must(os.Stat(dir.path(name))).Mode().Perm(); got != want {
				t.Errorf("with one user %t, %s has the mode %s", oneUser, name, got)
			}
		}
	}
}

func TestTheKeyStaysPrivateWhenAnOlderReplicaAnswers(t *testing.T) {
	ca := newCA()
	p := newPod(t, ca, 3*time.Second)
	p.oneUser.Store(true)
	p.start()
	eventually(t, func() error { return Check(p.Dir) })

	p.oneUser.Store(false)
	p.signWith(ca, time.Hour)
	source := p.source()
	eventually(t, func() error {
		if time.Until(must(source.GetX509SVID()).Certificates[0].NotAfter) < time.Minute {
			return errors.New("it has not renewed")
		}
		return nil
	})
	if mode := must(os.Stat(directory(p.Dir).path(keyFile))).Mode().Perm(); mode != 0o600 {
		t.Errorf("the key has the mode %s", mode)
	}
}

func TestTheStoresHoldTheIdentityAndEveryRoot(t *testing.T) {
	dir := directory(t.TempDir())
	i := newCA().identity(time.Hour)
	i.roots.AddX509Authority(newCA().root)
	check(t, dir.save(i, sidecar.Formats{PKCS12: true}))

	_, leaf, _, err := pkcs12.DecodeChain(must(os.ReadFile(dir.path(keystoreFile))), "changeit")
	if err != nil || !leaf.Equal(i.svid.Certificates[0]) {
		t.Errorf("the keystore has another certificate, or %v", err)
	}
	if roots := must(pkcs12.DecodeTrustStore(must(os.ReadFile(dir.path(truststoreFile))), "changeit")); len(roots) != 2 {
		t.Errorf("the truststore has %d roots", len(roots))
	}
}

// Go reads that mode only when a process starts.
func TestTheStoresInFIPSOnlyMode(t *testing.T) {
	const test = "TestTheStoresHoldTheIdentityAndEveryRoot"
	cmd := exec.CommandContext(t.Context(), must(os.Executable()), "-test.v", "-test.run=^"+test+"$")
	cmd.Env = append(os.Environ(), "GODEBUG=fips140=only")
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+test) {
		t.Errorf("%v\n%s", err, out)
	}
}
