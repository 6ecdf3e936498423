package agent

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spiffe/go-spiffe/v2/proto/spiffe/workload"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/svid/jwtsvid"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"
	"github.com/spiffe/go-spiffe/v2/workloadapi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/certlet/certlet/internal/api/sidecar"
	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/network"
)

const podID = "spiffe://team.example/ns/team/sa/web"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if err := try(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func holds(err error, want string) error {
	if err == nil || !strings.Contains(err.Error(), want) {
		return fmt.Errorf("want an error with %q, got: %s", want, fmt.Sprint(err))
	}
	return nil
}

func encode(der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

type testCA struct {
	root *x509.Certificate
	key  *ecdsa.PrivateKey
}

func newCA() *testCA {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	root := &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign, NotAfter: time.Now().Add(time.Hour)}
	root.Subject.CommonName = rand.Text()
	return &testCA{must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, root, root, key.Public(), key)))), key}
}

func (ca *testCA) sign(csr []byte, life time.Duration) signing.Certificate {
	leaf := &x509.Certificate{URIs: []*url.URL{must(url.Parse(podID))}, KeyUsage: x509.KeyUsageDigitalSignature,
		NotBefore: time.Now().Add(-time.Minute), NotAfter: time.Now().Add(life)}
	der := must(x509.CreateCertificate(rand.Reader, leaf, ca.root, must(x509.ParseCertificateRequest(csr)).PublicKey, ca.key))
	return signing.Certificate{Chain: encode(der), Roots: encode(ca.root.Raw)}
}

func (ca *testCA) identity(life time.Duration) *identity {
	key, csr, _ := newKey()
	answer := ca.sign(csr, life)
	return must(parseIdentity([]byte(answer.Chain), key, []byte(answer.Roots)))
}

// pod has an agent's files, and a server that signs for the token "valid". make e2e has the real server.
type pod struct {
	Config
	t      *testing.T
	answer atomic.Pointer[func(csr []byte) signing.Certificate]
	// endpoints are sent with each identity. Set them before start.
	endpoints []netip.AddrPort
	// oneUser is sent with each identity too, and may change at any time.
	oneUser atomic.Bool
	reports chan signing.StaleReport
}

func newPod(t *testing.T, ca *testCA, life time.Duration) *pod {
	t.Parallel()
	p := &pod{t: t, reports: make(chan signing.StaleReport, 1000)}
	p.signWith(ca, life)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == signing.StalePath {
			var report signing.StaleReport
			_ = json.NewDecoder(r.Body).Decode(&report)
			p.reports <- report
			_ = json.NewEncoder(w).Encode(signing.StaleAnswer{})
			return
		}
		var request signing.IdentityRequest
		if r.Header.Get("Authorization") != "Bearer valid" || json.NewDecoder(r.Body).Decode(&request) != nil {
			w.WriteHeader(http.StatusUnauthorized)
			_ = json.NewEncoder(w).Encode(signing.Refusal{Reason: "BadToken", Message: "it has expired"})
			return
		}
		certificate := (*p.answer.Load())(request.CSR)
		_ = json.NewEncoder(w).Encode(signing.Identity{Certificate: certificate, Endpoints: p.endpoints, OneUser: p.oneUser.Load()})
	}))
	t.Cleanup(server.Close)
	// t.TempDir can be too long for a socket's path.
	dir := must(os.MkdirTemp("", "agent"))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	p.Config = Config{
		Server: must(url.Parse(server.URL)), TokenFile: dir + "/token", CAFile: dir + "/roots", Dir: dir + "/files", Socket: dir + "/socket",
		Dial: network.System().Dial, Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	p.write(p.TokenFile, "valid\n")
	p.write(p.CAFile, encode(server.Certificate().Raw))
	return p
}

func (p *pod) signWith(ca *testCA, life time.Duration) {
	p.answer.Store(new(func(csr []byte) signing.Certificate { return ca.sign(csr, life) }))
}

func (p *pod) write(path, text string) {
	check(p.t, errors.Join(os.WriteFile(path+".next", []byte(text), 0o600), os.Rename(path+".next", path)))
}

func (p *pod) start() (stop func()) {
	ctx, cancel := context.WithCancel(p.t.Context())
	done := make(chan error)
	go func() { done <- Run(ctx, p.Config) }()
	stop = sync.OnceFunc(func() {
		cancel()
		check(p.t, <-done)
	})
	p.t.Cleanup(stop)
	eventually(p.t, func() error { _, err := os.Stat(p.Socket); return err })
	return stop
}

func (p *pod) address() workloadapi.ClientOption { return workloadapi.WithAddr("unix://" + p.Socket) }

func (p *pod) source() *workloadapi.X509Source {
	source := must(workloadapi.NewX509Source(p.t.Context(), workloadapi.WithClientOptions(p.address())))
	p.t.Cleanup(func() { _ = source.Close() })
	return source
}

func TestRenewsWithANewKey(t *testing.T) {
	p := newPod(t, newCA(), 3*time.Second)
	p.start()
	source := p.source()
	first := must(source.GetX509SVID())
	p.signWith(newCA(), time.Hour)
	eventually(t, func() error {
		svid := must(source.GetX509SVID())
		if time.Until(svid.Certificates[0].NotAfter) < time.Minute {
			return errors.New("it has not renewed")
		}
		return nil
	})

	second := must(source.GetX509SVID())
	if id, _, err := x509svid.Verify(second.Certificates, source); err != nil || id.String() != podID {
		t.Errorf("got %s, %v", id, err)
	}
	if first.PrivateKey.(*ecdsa.PrivateKey).Equal(second.PrivateKey) {
		t.Error("it kept its key")
	}
	if !must(tls.LoadX509KeyPair(p.Dir+"/tls.crt", p.Dir+"/tls.key")).Leaf.Equal(second.Certificates[0]) {
		t.Error("the files differ from what the Workload API serves")
	}
}

func TestSaysWhyItWaitsAndReadsTheTokenAnew(t *testing.T) {
	p := newPod(t, newCA(), time.Hour)
	p.write(p.TokenFile, "expired")
	p.start()
	eventually(t, func() error {
		return holds(Check(p.Dir), "no certificate yet: asking "+p.Server.String()+": BadToken: it has expired")
	})
	p.write(p.TokenFile, "valid")
	eventually(t, func() error { return Check(p.Dir) })
}

func TestKeepsItsCertificateThroughARestartAndBadAnswers(t *testing.T) {
	ca := newCA()
	p := newPod(t, ca, time.Hour)
	stop := p.start()
	eventually(t, func() error { return Check(p.Dir) })
	stop()
	good := must(directory(p.Dir).load()).svid.Certificates[0]

	_, otherCSR, _ := newKey()
	for want, answer := range map[string]func([]byte) signing.Certificate{
		"does not match private key": func([]byte) signing.Certificate { return ca.sign(otherCSR, time.Hour) },
		"check this node's clock":    func(csr []byte) signing.Certificate { return ca.sign(csr, -time.Second) },
		"it has no roots":            func(csr []byte) signing.Certificate { return signing.Certificate{Chain: ca.sign(csr, time.Hour).Chain} },
		"cannot be used":             func([]byte) signing.Certificate { return signing.Certificate{} },
	} {
		p.answer.Store(&answer)
		_ = os.Remove(directory(p.Dir).path(failureFile))
		stop := p.start()
		eventually(t, func() error {
			failure, _ := os.ReadFile(directory(p.Dir).path(failureFile))
			return holds(errors.New(string(failure)), want)
		})
		served := must(workloadapi.FetchX509SVID(t.Context(), p.address())).Certificates[0]
		if !served.Equal(good) || !must(directory(p.Dir).load()).svid.Certificates[0].Equal(good) || Check(p.Dir) != nil {
			t.Errorf("%s: the good certificate is gone", want)
		}
		stop()
	}
}

func TestRefusesAServerOfAnotherCA(t *testing.T) {
	p := newPod(t, newCA(), time.Hour)
	p.write(p.CAFile, encode(newCA().root.Raw))
	p.start()
	eventually(t, func() error { return holds(Check(p.Dir), "unknown authority") })
}

func TestStreamsNewRootsSoonAfterTheBundleChanges(t *testing.T) {
	before, after := newCA(), newCA()
	p := newPod(t, before, time.Hour)
	p.FederatesWith = []spiffeid.TrustDomain{spiffeid.RequireTrustDomainFromString("shop.example")}
	p.start()
	source := p.source()
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(t.Context(), "workload.spiffe.io", "true"), time.Minute)
	defer cancel()
	stream := must(p.client().FetchX509Bundles(ctx, &workload.X509BundlesRequest{}))
	expect := func(ca *testCA) {
		t.Helper()
		got, want := must(stream.Recv()).GetBundles(), string(ca.root.Raw)
		if len(got) != 2 || string(got["spiffe://team.example"]) != want || string(got["spiffe://shop.example"]) != want {
			t.Fatalf("got the bundles %v", got)
		}
	}
	expect(before)
	if !must(source.GetX509BundleForTrustDomain(p.FederatesWith[0])).HasX509Authority(before.root) {
		t.Error("the other trust domain lacks the root")
	}

	p.signWith(after, time.Hour)
	p.write(p.CAFile, string(must(os.ReadFile(p.CAFile)))+encode(after.root.Raw))
	expect(after)
}

func (p *pod) client() workload.SpiffeWorkloadAPIClient {
	conn := must(grpc.NewClient("unix://"+p.Socket, grpc.WithTransportCredentials(insecure.NewCredentials())))
	p.t.Cleanup(func() { _ = conn.Close() })
	return workload.NewSpiffeWorkloadAPIClient(conn)
}

func TestWorkloadAPIRefusals(t *testing.T) {
	p := newPod(t, newCA(), time.Hour)
	p.start()
	eventually(t, func() error { return Check(p.Dir) })
	if _, err := must(p.client().FetchX509SVID(t.Context(), &workload.X509SVIDRequest{})).Recv(); status.Code(err) != codes.InvalidArgument {
		t.Errorf("without the header: got %v", err)
	}
	if _, err := workloadapi.FetchJWTSVID(t.Context(), jwtsvid.Params{Audience: "a"}, p.address()); status.Code(err) != codes.Unimplemented {
		t.Errorf("for a JWT: got %v", err)
	}
}

func TestFilesAreReplacedAsOne(t *testing.T) {
	ca, dir := newCA(), directory(t.TempDir())
	// What a crash in the middle of the first save leaves.
	check(t, errors.Join(os.Mkdir(dir.path(versionPrefix+"half"), 0o700), os.Symlink(versionPrefix+"half", dir.path(nextLink))))
	check(t, dir.save(ca.identity(time.Hour), sidecar.Formats{}))
	for range 5 {
		version := must(filepath.EvalSymlinks(dir.path(dataLink)))
		next := ca.identity(time.Hour)
		check(t, dir.save(next, sidecar.Formats{}))
		// A reader that followed the link before the save still finds a pair.
		if _, err := directory(version).load(); err != nil || !must(dir.load()).svid.Certificates[0].Equal(next.svid.Certificates[0]) {
			t.Fatalf("the last version is damaged (%v), or still in use", err)
		}
	}
	if versions := must(filepath.Glob(dir.path(versionPrefix + "*"))); len(versions) != 2 {
		t.Errorf("it keeps %v", versions)
	}
	for name, want := range map[string]fs.FileMode{dataLink: 0o755, certFile: 0o644, keyFile: 0o644, rootsFile: 0o644} {
		if got := must(os.Stat(dir.path(name))).Mode().Perm(); got != want {
			t.Errorf("%s has the mode %s", name, got)
		}
	}
	check(t, dir.save(ca.identity(-time.Second), sidecar.Formats{}))
	check(t, holds(Check(string(dir)), "has expired"))
}
