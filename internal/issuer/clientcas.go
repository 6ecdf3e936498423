package issuer

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"k8s.io/klog/v2"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/daemon"
	"github.com/certlet/certlet/internal/daemon/quota"
	"github.com/certlet/certlet/internal/issuer/policy"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/trust"
	"github.com/certlet/certlet/pkg/controllers"
)

const (
	// clientCAsKept is how long the answer of one handshake with the API server is used.
	clientCAsKept = 10 * time.Minute
	// clientCAsRetry is how soon a handshake that failed is tried again.
	clientCAsRetry = 10 * time.Second
	// clientCAsHangUps is how many failed handshakes it takes before certlet assumes that a server which hangs up always will.
	clientCAsHangUps = 4
)

// clientCAs finds out from which CAs the API server accepts client certificates. Such a CA can make anyone a cluster admin.
type clientCAs struct {
	env Env
	// asking has the syncs take turns at the fields below, so that only one of them shakes hands.
	asking *quota.Slots
	names  [][]byte
	askAt  time.Time
	// answered means that the API server has been reached at least once. Until then, unreached is the error of the last try.
	answered  bool
	unreached error
	failures  int
}

// among returns the first of an Issuer's CAs that the API server trusts for clients, or nil.
func (c *clientCAs) among(ctx context.Context, authorities []*x509.Certificate) (*x509.Certificate, error) {
	if known := c.env.Book.ClientCA(ctx, authorities); known != nil {
		return known, nil
	}
	names, err := c.namedByServer(ctx)
	if err != nil {
		return nil, err
	}
	for _, ca := range authorities {
		if slices.ContainsFunc(names, func(name []byte) bool { return bytes.Equal(name, ca.RawSubject) }) {
			c.env.Book.CAs.Learn(trust.CA{ID: pki.ID(ca), ClientCAUntil: ca.NotAfter})
			return ca, nil
		}
	}
	return nil, nil
}

// namedByServer fails until the API server has been reached, since no answer must not count as an empty one.
func (c *clientCAs) namedByServer(ctx context.Context) ([][]byte, error) {
	if c.env.ClientCANames == nil {
		return nil, nil
	}
	release := c.asking.Await(ctx, "")
	if release == nil {
		return nil, ctx.Err()
	}
	defer release()
	if !time.Now().Before(c.askAt) {
		c.shakeHands(ctx)
	}
	if !c.answered {
		return nil, fmt.Errorf("asking the API server which CAs it trusts for clients: %w", c.unreached)
	}
	return c.names, nil
}

// shakeHands asks the API server. The caller holds the slot of asking.
func (c *clientCAs) shakeHands(ctx context.Context) {
	// The handshake outlives a caller that hangs up, since its answer guards everyone's requests.
	names, err := c.env.ClientCANames(context.WithoutCancel(ctx))
	if err == nil {
		c.answered = true
		c.names = names
		c.askAt = time.Now().Add(clientCAsKept)
		return
	}

	klog.FromContext(ctx).V(1).Info("Could not learn which CAs the API server trusts for clients", "cause", err.Error())
	c.askAt = time.Now().Add(clientCAsRetry)
	c.failures++
	failed, onNetwork := errors.AsType[*net.OpError](err)
	// A load balancer in front of an API server that is restarting hangs up.
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)
	if os.IsTimeout(err) || (onNetwork && failed.Op == "dial") || (hungUp && c.failures < clientCAsHangUps) {
		c.unreached = err
		return
	}
	// A proxy may refuse this handshake for good, and that must not stop every Issuer.
	c.answered = true
}

// checkClientCA keeps a CA that the API server trusts for clients from signing more than an admin has allowed.
func (g *Gate) checkClientCA(ctx context.Context, from *Named, requester Requester, template *pki.Request, hasPolicy bool) error {
	chained, knowsItsCA := from.Issuer.(Chained)
	own, isOwn := requester.(ObjectRequester)
	// --grantable-subjects binds a Kubeconfig.
	isKubeconfig := isOwn && own.Object.Kubeconfig != nil
	isTenantsCA := requester.Tenant() != "" && template.IsCA
	if !knowsItsCA || isKubeconfig || (hasPolicy && !isTenantsCA) {
		return nil
	}
	ca, err := g.clientCAs.among(ctx, chained.Authorities(ctx))
	if ca == nil {
		return err
	}

	if isTenantsCA {
		return controllers.Problemf(policy.Denied, "the API server accepts client certificates from the CA of Issuer %s, "+
			"so that signs no intermediate for another namespace; use an Issuer with another root", from.Name)
	}
	return controllers.Problemf(policy.Denied, "the API server accepts client certificates from %s, so without a policy Issuer %s signs "+
		"only Kubeconfigs; say what else it may sign in the annotation %s of %s",
		pki.Describe(ca), from.Name, names.PolicyAnnotation, strings.Join(g.policies.credentialsOf(from.Spec), " or "))
}

// NoteClientCA records that the API server has accepted a client certificate, which the named Issuer signed.
func (g *Gate) NoteClientCA(ctx context.Context, issuer string, chain []*x509.Certificate) error {
	from, _ := g.issuers.Get(ctx, issuer)
	if from == nil {
		// The next sync after the Issuer is ready again notes it.
		return nil
	}
	chained, knowsItsCA := from.Issuer.(Chained)
	if !knowsItsCA || g.book.ClientCA(ctx, chained.Authorities(ctx)) != nil {
		return nil
	}
	// The API server trusts some CA of the chain, and so certainly whatever the lowest one that the Issuer knows signs.
	for _, ca := range chained.Authorities(ctx) {
		if slices.ContainsFunc(chain, func(cert *x509.Certificate) bool { return pki.SignedBy(cert, ca) }) {
			return g.book.CAs.AddOrLearn(ctx, daemon.AsLeader, trust.CA{ID: pki.ID(ca), ClientCAUntil: ca.NotAfter})
		}
	}
	return nil
}

// IsClientCA reports whether the API server is known to accept client certificates from any of these CAs.
func (g *Gate) IsClientCA(ctx context.Context, cas []*x509.Certificate) (bool, error) {
	ca, err := g.clientCAs.among(ctx, cas)
	return ca != nil, err
}
