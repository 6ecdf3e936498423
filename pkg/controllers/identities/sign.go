package identities

import (
	"context"
	"crypto/x509"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/certlet/certlet/internal/api/names"
	"github.com/certlet/certlet/internal/api/signing"
	"github.com/certlet/certlet/internal/issuer"
	"github.com/certlet/certlet/internal/listener"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/internal/pods"
	"github.com/certlet/certlet/pkg/controllers"
)

func (c *controller) sign(ctx context.Context, call listener.Call[signing.IdentityRequest]) (none signing.Identity, _ error) {
	pod, err := c.podOf(ctx, call.Caller)
	if err != nil {
		return none, err
	}
	csr, err := pki.ParseCSR(call.Body.CSR)
	if err != nil {
		return none, listener.InvalidCSR(err)
	}
	from, err := c.issuer(ctx)
	if err != nil {
		return none, err
	}
	request, err := c.requestFor(ctx, pod, from)
	if err != nil {
		return none, err
	}

	response, err := c.env.Gate.IssueFor(ctx, from, request, csr)
	if err != nil {
		c.noteRefusal(err)
		return none, err
	}
	c.renewals.note(pod, response.Cert.NotAfter)
	return signing.Identity{
		Certificate: c.env.Listener.Answer(ctx, "Pod", response),
		Endpoints:   endpointsOf(pod, c.services.Selecting(ctx, pod.Labels)),
		OneUser:     hasOneUser(pod),
		Warnings:    c.warnings(pod, response.Cert),
	}, nil
}

// issuer returns the Issuer that signs for pods.
func (c *controller) issuer(ctx context.Context) (*issuer.Named, error) {
	from, err := c.env.Issuers.Get(ctx, c.identities.Issuer)
	if err != nil {
		return nil, err
	}
	if from.Spec.CASecret() == "" {
		return nil, controllers.Problemf("CannotSign", "--identity-issuer=%s is not a ca Issuer; have it sign an intermediate CA, "+
			"and name a ca Issuer for that", from.Name)
	}
	return from, nil
}

// requestFor returns the identity that a pod would get if no policy had a say.
func (c *controller) requestFor(ctx context.Context, pod *corev1.Pod, from *issuer.Named) (issuer.Request, error) {
	asked, err := pods.ParseIdentityDuration(pod.Annotations[names.IdentityDurationAnnotation])
	if err != nil {
		return issuer.Request{}, controllers.Problemf("InvalidAnnotation", "%v", err)
	}

	template := identityOf(pod, c.services.Selecting(ctx, pod.Labels), c.identities.TrustDomain, c.env.ClusterDomain)
	if javaRefuses(template, from.Issuer) {
		template.Subject = nil
	}
	template.Lifetime = c.options.lifetime(asked) + pki.Backdate
	template.KeyUsage = x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	return issuer.Request{Requester: issuer.PodRequester{Namespace: pod.Namespace, Name: pod.Name}, Template: template}, nil
}

// warnings says so if a pod has got less than it asked for.
func (c *controller) warnings(pod *corev1.Pod, got *x509.Certificate) []string {
	// requestFor has checked the annotation.
	asked, _ := pods.ParseIdentityDuration(pod.Annotations[names.IdentityDurationAnnotation])
	validity := got.NotAfter.Sub(got.NotBefore)
	if validity >= asked {
		return nil
	}

	limit := "the Issuer's policy, or by the end of its CA"
	if validity >= c.options.maxDuration {
		limit = "certlet's --identity-max-duration"
	}
	life := (validity - pki.Backdate).Round(time.Second)
	warning := fmt.Sprintf("%s asks for %s, but the identity is limited to %s by %s", names.IdentityDurationAnnotation, asked, life, limit)
	return []string{warning}
}
