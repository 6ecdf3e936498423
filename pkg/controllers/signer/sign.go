package signer

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/listener"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/storage"
	"github.com/certlet/certlet/pkg/controllers"
)

// maxChain limits the length of a previous chain, and so how many signatures a tenant can make the signer check.
const maxChain = 12

func (c *controller) sign(ctx context.Context, call listener.Call[signing.SignRequest]) (none signing.Certificate, _ error) {
	if err := c.checkShared(ctx, call.Issuer, call.Namespace); err != nil {
		return none, err
	}
	from, err := c.issuers.Get(ctx, call.Issuer)
	if err != nil {
		return none, err
	}
	if call.Body.Signer != string(from.Signer()) {
		return none, &signing.Refusal{Status: http.StatusServiceUnavailable, Reason: signing.SignerChanged, RetryAfter: 10 * time.Second,
			Message: "the Issuer has a new CA, and signs once the remote Issuer has fetched its roots"}
	}

	request, err := readRequest(call.Namespace, from.Name, call.Body)
	if err != nil {
		return none, listener.Refusef(http.StatusBadRequest, listener.InvalidRequest, "%v", err)
	}
	csr, err := pki.ParseCSR(call.Body.CSR)
	if err != nil {
		return none, listener.InvalidCSR(err)
	}
	if err := c.checkKeyChanges(ctx, request.Previous, csr.PublicKey); err != nil {
		return none, err
	}

	var response issuer.Response
	err = c.inTurn(ctx, from.Spec, call.Namespace, func() (err error) {
		response, err = c.gate.IssueFor(ctx, from, request, csr)
		return err
	})
	if narrowed, ok := errors.AsType[issuer.Narrowed](err); ok {
		return none, &signing.Refusal{
			Status: http.StatusConflict, Reason: signing.Narrowed, Message: err.Error(), Spec: spec.RenderRequest(narrowed.Allowed),
		}
	}
	if err != nil {
		return none, err
	}
	return c.listener.Answer(ctx, string(objects.Certificate), response), nil
}

// checkKeyChanges returns a Problem if a tenant asks again for the key of a certificate that is revoked. The gate does not know that key
// after a revocation by serial number, and the tenant may be renewing just before it hears the news.
func (c *controller) checkKeyChanges(ctx context.Context, previous storage.TLS, key crypto.PublicKey) error {
	if previous.Pair == nil || !pki.SameKey(key, previous.Cert.PublicKey) || !c.book.Distrust(ctx).Revoked(ctx, previous.Cert) {
		return nil
	}
	return controllers.Problemf(issuer.KeyRevoked, "the last certificate for this key was revoked; ask with a new key")
}

// readRequest trusts nothing in body. The spec passes the same checks as a local spec, and the policy then judges what it asks for.
func readRequest(tenant, issuerName string, body signing.SignRequest) (r issuer.Request, _ error) {
	validName := len(validation.IsDNS1123Subdomain(body.Name)) == 0
	validService := body.Service == "" || len(validation.IsDNS1123Label(body.Service)) == 0
	if !validName || !validService {
		return r, errors.New("name or service is not the name of an object")
	}
	wanted, err := spec.ParseCertificate(body.Spec)
	if err != nil {
		return r, fmt.Errorf("the spec is not valid: %w", err)
	}

	r.Requester = issuer.TenantRequester{
		Namespace: tenant, Name: body.Name, Service: body.Service, Spec: wanted, SpecHash: names.Hash([]byte(body.Spec)),
	}
	r.Template = wanted.Request()
	if body.Previous == nil {
		return r, nil
	}

	// A false previous certificate can only delay the tenant's own certificate, or tell an ACME CA which certificate is being replaced.
	chain, err := pki.ParseCertificates([]byte(body.Previous.Chain))
	if err != nil || len(chain) > maxChain {
		return r, fmt.Errorf("the previous chain is not PEM of at most %d certificates", maxChain)
	}
	r.Previous = storage.TLS{
		Pair:   &pki.Pair{Cert: chain[0], Chain: chain[1:]},
		Issuer: issuerName,
		Signer: storage.Signer(body.Previous.Signer),
	}
	if body.Previous.Urgent {
		r.Previous.Annotations = map[string]string{names.RequestAnnotation: names.RequestRenew}
	}
	return r, nil
}
