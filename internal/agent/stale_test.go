package agent

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/certlet/certlet/internal/api/sidecar"
)

// serve opens a port of the pod that serves whatever load returns, and counts its handshakes.
func (p *pod) serve(load func() *tls.Certificate) (port uint16, handshakes *atomic.Int32) {
	handshakes = new(atomic.Int32)
	listener := must(tls.Listen("tcp", "127.0.0.1:0", &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		defer handshakes.Add(1)
		return load(), nil
	}}))
	p.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_ = conn.(*tls.Conn).Handshake()
			_ = conn.Close()
		}
	}()
	address := listener.Addr().(*net.TCPAddr).AddrPort()
	p.endpoints = append(p.endpoints, netip.AddrPortFrom(address.Addr().Unmap(), address.Port()))
	return address.Port(), handshakes
}

func certificateOf(i *identity) *tls.Certificate {
	return &tls.Certificate{Certificate: [][]byte{i.svid.Certificates[0].Raw}, PrivateKey: i.svid.PrivateKey}
}

func (p *pod) stored() *tls.Certificate { return certificateOf(must(directory(p.Dir).load())) }

// withShortIdentity leaves an identity in the files that the sidecar will replace at its start, and soon look for.
func (p *pod) withShortIdentity(ca *testCA) *identity {
	first := ca.identity(5 * time.Second)
	check(p.t, makeDir(p.Dir))
	check(p.t, directory(p.Dir).save(first, sidecar.Formats{}))
	return first
}

func TestReportsAPortThatServesAnEarlierIdentityAlsoAfterARestart(t *testing.T) {
	ca := newCA()
	p := newPod(t, ca, 12*time.Second)
	first := p.withShortIdentity(ca)
	p.serve(p.stored)
	port, _ := p.serve(func() *tls.Certificate { return certificateOf(first) })

	for range 2 {
		stop := p.start()
		select {
		case report := <-p.reports:
			if report.Port != port || !report.NotAfter.Equal(first.expires()) || report.Reloads {
				t.Errorf("got the report %+v", report)
			}
		case <-time.After(time.Minute):
			t.Fatal("there was no report")
		}
		stop()
		for len(p.reports) > 0 {
			<-p.reports
		}
	}
}

func TestReportsNothingWithoutProof(t *testing.T) {
	ca := newCA()
	p := newPod(t, ca, 12*time.Second)
	p.withShortIdentity(ca)
	_, handshakes := p.serve(p.stored)
	// A proxy's port shows another pod's identity, which has the same SPIFFE ID.
	ofAnotherPod := certificateOf(ca.identity(time.Second))
	p.serve(func() *tls.Certificate { return ofAnotherPod })
	p.start()

	eventually(t, func() error {
		if h := directory(p.Dir).loadHistory(); len(h) == 0 || !h.nextLook().IsZero() {
			return errors.New("the sidecar has not looked yet")
		}
		return nil
	})
	if len(p.reports) > 0 || handshakes.Load() != 1 {
		t.Errorf("there were %d reports and %d handshakes", len(p.reports), handshakes.Load())
	}
}

func TestAPortThatHangsUpOnceIsLookedAtAgain(t *testing.T) {
	ca := newCA()
	p := newPod(t, ca, 12*time.Second)
	first := p.withShortIdentity(ca)
	p.serve(func() *tls.Certificate { return certificateOf(first) })
	var dials atomic.Int32
	dial := p.Dial
	p.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if address == p.endpoints[0].String() && dials.Add(1) == 1 {
			return nil, errors.New("connection refused")
		}
		return dial(ctx, network, address)
	}
	p.start()

	select {
	case report := <-p.reports:
		if !report.NotAfter.Equal(first.expires()) {
			t.Errorf("got the report %+v", report)
		}
	case <-time.After(time.Minute):
		t.Fatal("there was no report")
	}
}

func TestTheTimeThatAProgramGets(t *testing.T) {
	ca, now := newCA(), time.Now()
	for name, c := range map[string]struct {
		previous *identity
		want     time.Duration
	}{
		"a third of what is left":     {ca.identity(30 * time.Minute), 10 * time.Minute},
		"little if the root has gone": {newCA().identity(30 * time.Minute), urgentGrace},
		"as much if it has expired":   {ca.identity(-time.Second), urgentGrace},
	} {
		got := history(nil).with(c.previous, ca.identity(time.Hour), now).nextLook().Sub(now)
		if (got - c.want).Abs() > 5*time.Second {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestTheHistoryIsBoundedAndKeepsWhatIsStillServed(t *testing.T) {
	ca := newCA()
	stillServed := ca.identity(time.Hour)
	h := history(nil).with(stillServed, stillServed, time.Now())
	for range 2 * maxEarlier {
		h = h.with(ca.identity(time.Hour), stillServed, time.Now())
		h[len(h)-1].LookAt = time.Time{}
	}
	if len(h) != maxEarlier || h[0].Fingerprint != fingerprint(stillServed.svid.Certificates[0]) {
		t.Errorf("it has %d entries, and begins with %+v", len(h), h[0])
	}
}
