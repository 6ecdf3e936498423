package integration

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
)

// ownRoot makes an Issuer on a root that certlet renews, and that keeps its subject.
func ownRoot(team *rig.Team, more string) string {
	team.Put("self.issuer", "selfSigned: {}")
	team.Put(
		"root.certificate", "secretName: root\ncommonName: root\nisCA: true\nissuerRef: {name: self}\nprivateKey: {algorithm: ECDSA}\n"+more)
	team.Put("root.issuer", "ca: {secretName: root}")
	return "issuerRef: {name: root}"
}

func TestEveryLeafVerifiesWithEveryBundle(t *testing.T) {
	t.Parallel()
	for _, issuer := range []string{"certlet-ca", "root"} {
		t.Run(issuer, func(t *testing.T) {
			team := rig.Parallel(t)
			certlet := team.Run()
			ownRoot(team, "duration: 365d")
			generations := []*rig.Pair{issue(team, "web", "issuerRef: {name: "+issuer+"}")}
			for range 2 {
				team.Contains(team.Certlet("rotate-ca", issuer), "has a new CA", ": 1")
				generations = append(generations, team.Pair("web"))
			}

			forJava := []string{rig.Must(filepath.Abs("testdata/Verify.java"))}
			for i, leaf := range generations {
				conforms(team, rig.Certificates(leaf.Secret.Data["tls.crt"])...)
				for j, bundle := range generations {
					roots := bundle.Secret.Data["ca.crt"]
					if err := team.Verify(leaf, roots); err != nil || len(rig.Certificates(roots)) != j+1 {
						t.Errorf("leaf %d with bundle %d: %v", i, j, err)
					}
					forJava = append(forJava, team.File(fmt.Sprint("leaf", i), leaf.Secret.Data["tls.crt"]), team.File(fmt.Sprint("bundle", j), roots))
				}
			}
			certlet.Quiet(func() { certlet.Restart() })
			team.Contains(team.Exec(programs.Java, forJava...), "leaf2 with")
		})
	}
}

func TestRootsArePruned(t *testing.T) {
	team := rig.Parallel(t)
	team.Binary = rig.Testbed
	team.Run()
	issue(team, "web")
	for range 4 {
		team.Certlet("rotate-ca")
	}
	team.Contains(team.Fails("rotate-ca"), "the limit", "--drop-previous")
	team.Certlet("rotate-ca", "--drop-previous")
	awaitRoots(team, 1)

	team.Certlet("rotate-ca")
	due := team.Pair("web")
	team.Advance(89 * day)
	team.Reissued(due)
	awaitRoots(team, 2)
	team.Advance(2 * day)
	awaitRoots(team, 1)
	team.Eventually(func() error {
		if pair := team.Pair("web"); len(pair.Certificate.Certificate) != 1 || !bytes.Equal(pair.Secret.Data["ca.crt"], team.Roots()) {
			return errors.New("the Secret still holds the old root or its cross-certificate")
		}
		return nil
	})
}

func TestACompromisedKeyIsTrustedNowhere(t *testing.T) {
	team := rig.Parallel(t)
	team.Run()
	team.Put("middle.certificate", "secretName: middle\ncommonName: middle\nisCA: true\nduration: 365d")
	team.Put("middle.issuer", "ca: {secretName: middle}")
	team.Put("trust.bundle", "sources: [issuer: certlet-ca, issuer: middle]\ntarget: {configMap: {name: trust}}")
	old := []*rig.Pair{issue(team, "web"), issue(team, "deep", "issuerRef: {name: middle}")}
	team.Certlet("rotate-ca")
	old = append(old, team.Pair("web"))
	team.Contains(team.Fails("rotate-ca", "--compromised", "middle"), "intermediate", "--compromised certlet-ca")

	team.Contains(team.Fails("rotate-ca", "--drop-previous", "middle"), "--drop-previous certlet-ca")
	team.Put("stuck.bundle", "sources: [issuer: certlet-ca]\ntarget: {configMap: {name: stuck}}")
	team.Ready("stuck.bundle")
	team.Put("stuck.bundle", "sources: [issuer: certlet-ca, secret: {name: gone}]\ntarget: {configMap: {name: stuck}}")
	team.NotReady("stuck.bundle")
	issue(team, "orphan")
	team.Delete("orphan.certificate")
	team.Contains(team.Fails("rotate-ca", "--compromised"), "ConfigMap stuck still holds the old root",
		"Secret gone does not exist", "Secret orphan still holds")

	// Not even the loss of what certlet remembers brings the root back from the orphan.
	team.DeleteSecret("certlet-issuer.certlet-ca")
	team.Secret("certlet-issuer.certlet-ca")
	team.Eventually(func() error {
		for name, roots := range map[string][]byte{
			"certlet-ca-bundle": team.Roots(), "trust": []byte(team.ConfigMap("trust").Data["ca.crt"]),
			"web": team.Secret("web").Data["ca.crt"], "deep": team.Secret("deep").Data["ca.crt"],
		} {
			for i, leaf := range old {
				if leaf.Verify(roots, time.Now()) == nil {
					return fmt.Errorf("%s still trusts old leaf %d", name, i)
				}
			}
			if err := errors.Join(team.Pair("web").Verify(roots, time.Now()), team.Pair("deep").Verify(roots, time.Now())); err != nil {
				return err
			}
		}
		return nil
	})
}

func TestAReplacedCAIsPublishedFirst(t *testing.T) {
	team := rig.Parallel(t)
	team.Binary = rig.Testbed
	certlet := team.Run()
	ref := caIssuer(team, "corp", team.CA("old"))
	old := issue(team, "web", ref)
	team.Contains(team.Fails("rotate-ca", "corp"), "did not make the CA")

	next := team.CA("new")
	certlet.Stop()
	team.PutSecret("corp", next)
	certlet = certlet.Start()
	team.Await("web.certificate", "Issuing=True AwaitingPropagation")
	both := team.Secret("web").Data["ca.crt"]
	team.Contains(string(both), string(old.Secret.Data["ca.crt"]), string(next["tls.crt"]))
	issue(team, "urgent", ref)
	team.AwaitEvent("Warning NewRootNotPropagated ConfigMap/urgent")

	certlet.Quiet(func() {
		team.Advance(8 * time.Minute)
		certlet = certlet.Restart()
	})
	team.Kept(old)
	team.Advance(3 * time.Minute)
	moved := team.Reissued(old)
	team.Check(errors.Join(team.Verify(moved, both), team.Verify(moved, next["tls.crt"]), team.Verify(old, moved.Secret.Data["ca.crt"])))

	team.Certlet("rotate-ca", "corp", "--drop-previous")
	team.Eventually(func() error {
		if !bytes.Equal(team.Secret("web").Data["ca.crt"], next["tls.crt"]) {
			return errors.New("the previous root is still there")
		}
		return nil
	})
}

func TestALostCABreaksNoLeaf(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*rig.Team){
		"deleted": func(team *rig.Team) { team.DeleteSecret("certlet-ca") },
		"damaged": func(team *rig.Team) {
			team.EditSecret("certlet-ca", func(s *corev1.Secret) { s.Data["tls.crt"] = []byte("damaged") })
			team.AwaitEvent("Warning CADamaged", "certlet-ca-damaged.")
		},
	} {
		t.Run(name, func(t *testing.T) {
			team := rig.Parallel(t)
			team.Binary = rig.Testbed
			team.Run()
			old := issue(team, "web")
			lose(team)
			team.AwaitEvent("Warning CALost")
			team.Await("web.certificate", "AwaitingPropagation")
			team.Kept(old)
			published := team.Roots()
			team.Advance(11 * time.Minute)
			team.Check(errors.Join(team.Verify(team.Reissued(old), published), team.Verify(old, team.Roots())))
		})
	}
}

// killAfterEachWrite starts certlet again and again, and kills it when one write
// has been stored and not yet answered. It calls check each time, until done.
func killAfterEachWrite(team *rig.Team, certlet *rig.Instance, check func() (done bool)) (kills int) {
	var spent atomic.Bool
	var turn sync.Mutex
	written := make(chan struct{}, 1)
	certlet.Intercept(func(w http.ResponseWriter, r *http.Request, apiServer http.Handler) {
		if !rig.Stores(r) {
			apiServer.ServeHTTP(w, r)
			return
		}
		turn.Lock()
		if !spent.Load() {
			answer := httptest.NewRecorder()
			if apiServer.ServeHTTP(answer, r); answer.Code >= http.StatusBadRequest {
				turn.Unlock()
				rig.Replay(w, answer)
				return
			}
			spent.Store(true)
			written <- struct{}{}
		}
		turn.Unlock()
		<-r.Context().Done()
	})
	for starts := 0; !check(); starts++ {
		if starts > 100 {
			team.Fatal("certlet writes on and on, and gets nowhere")
		}
		spent.Store(false)
		replica := certlet.Launch("--leader-elect=false")
		select {
		case <-written:
			kills++
		case <-replica.Done():
			// As a kubelet would, start it again: the proxy can lose its connection to the API server.
		case <-time.After(time.Minute):
			team.Fatalf("after %d kills, certlet has stopped short", kills)
		}
		replica.Kill()
	}
	return kills
}

func TestARotationSurvivesAKillAfterEachWrite(t *testing.T) {
	team := rig.Parallel(t)
	certlet := team.Run()
	leaves := []*rig.Pair{issue(team, "a"), issue(team, "b")}
	old, bundles := leaves[:2:2], [][]byte{team.Roots()}
	certlet.Stop()
	team.Annotate("certlet-ca", "certlet.io/request", "rotate")

	kills := killAfterEachWrite(team, certlet.Instance, func() bool {
		a, b := team.Pair("a"), team.Pair("b")
		leaves, bundles = append(leaves, a, b), append(bundles, team.Roots(), a.Secret.Data["ca.crt"], b.Secret.Data["ca.crt"])
		for _, leaf := range leaves {
			for _, roots := range bundles {
				team.Check(leaf.Verify(roots, time.Now()))
			}
		}
		return !a.Leaf.Equal(old[0].Leaf) && !b.Leaf.Equal(old[1].Leaf)
	})
	if roots := len(rig.Certificates(team.Roots())); kills < 5 || roots != 2 {
		t.Errorf("after %d kills, %d roots are published", kills, roots)
	}
}

func TestYearsOfRenewalsAndRotations(t *testing.T) {
	team := rig.Parallel(t)
	team.Binary = rig.Testbed
	team.Run()
	ref := ownRoot(team, "duration: 500d")
	issuerOf := map[string]string{"short": "certlet-ca", "long": "certlet-ca", "own": "root"}
	issue(team, "short")
	issue(team, "long", "duration: 400d")
	issue(team, "own", ref)
	for _, issuer := range []string{"certlet-ca", "root"} {
		team.Put(issuer+".bundle", fmt.Sprintf("sources: [issuer: %s]\ntarget: {configMap: {name: by-%[1]s}}", issuer))
	}

	random, first := rand.New(rand.NewPCG(1, 2)), team.Pair("certlet-ca")
	for start := team.Now(); team.Now().Sub(start) < 12*365*day; {
		// A step is less than the third of its life for which a certificate is due.
		team.Advance(time.Duration(1+random.IntN(28)) * day)
		switch random.IntN(25) {
		case 0:
			team.Annotate("root", "certlet.io/request", "rotate")
		case 1:
			team.Annotate("long", "certlet.io/request", "renew")
		case 2:
			// Only late, so that the built-in CA also gets old enough to rotate by itself.
			if team.Now().Sub(start) > 8*365*day {
				team.Annotate("certlet-ca", "certlet.io/request", "rotate")
			} else if team.Now().Sub(start) > 7*365*day {
				team.Reissued(first)
			}
		}
		nudged := time.Now()
		team.Eventually(func() error {
			var due error
			if time.Since(nudged) > 3*time.Second {
				// A timer that was set just as the clock jumped is up to an hour late.
				team.Advance(time.Hour)
				nudged = time.Now()
			}
			for name, issuer := range issuerOf {
				pair, roots := team.Pair(name), []byte(team.ConfigMap("by-" + issuer).Data["ca.crt"])
				if err := pair.Verify(roots, team.Now()); err != nil || len(rig.Certificates(roots)) > 5 {
					t.Fatalf("at %s, %s with %d roots: %v", team.Now(), name, len(rig.Certificates(roots)), err)
				}
				if pair.Leaf.NotAfter.Sub(team.Now()) < 29*day {
					due = fmt.Errorf("at %s, %s has not been renewed", team.Now(), name)
				}
			}
			return due
		})
	}
	team.Reissued(first)
}

func TestRenewWaitsForTheResult(t *testing.T) {
	team := rig.Parallel(t)
	certlet := team.Run()
	old := issue(team, "web")
	team.Contains(team.Fails("renew", "wep"), "did you mean web?")
	team.Contains(team.Certlet("renew", "web.certificate"), "Certificate/web is renewed")
	renewed := team.Pair("web")
	if renewed.Leaf.Equal(old.Leaf) {
		t.Error("renew returned before the certificate was renewed")
	}

	certlet.Stop()
	team.Contains(team.Fails("renew", "web", "--timeout=8s"), "stopped waiting", "until a running certlet")
	certlet.Start()
	team.Reissued(renewed)
}
