package dns01

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/issuer/cloudapi"
)

// webhook speaks the protocol of cert-manager's out-of-tree solvers.
type webhook struct {
	config *spec.Webhook
	env    Env
}

func webhookTraits(config *spec.Webhook) Traits {
	return Traits{
		// cert-manager waits a minute for these solvers too. The wait also outlasts a CA's cached copy of the previous value.
		PropagationDelay: time.Minute,
		// cert-manager never gives a solver two values for a name at once, so many solvers overwrite the first.
		SingleValue: true,
		APIGroup:    config.GroupName,
		build:       func(_ context.Context, env Env) (Provider, error) { return webhook{config, env}, nil },
	}
}

type challengePayload struct {
	APIVersion string           `json:"apiVersion"`
	Kind       string           `json:"kind"`
	Request    challengeRequest `json:"request"`
}

type challengeRequest struct {
	UID       string    `json:"uid"`
	Action    string    `json:"action"`
	Type      string    `json:"type"`
	DNSName   string    `json:"dnsName"`
	Key       string    `json:"key"`
	Namespace string    `json:"resourceNamespace"`
	FQDN      string    `json:"resolvedFQDN"`
	Zone      string    `json:"resolvedZone"`
	Ambient   bool      `json:"allowAmbientCredentials"`
	Config    spec.JSON `json:"config,omitempty"`
}

func (p webhook) Present(ctx context.Context, record Record) error {
	return p.call(ctx, "Present", record)
}

func (p webhook) CleanUp(ctx context.Context, record Record) error {
	return p.call(ctx, "CleanUp", record)
}

func (p webhook) call(ctx context.Context, action string, record Record) error {
	request := challengeRequest{
		UID: rand.Text(), Action: action, Type: "dns-01",
		DNSName: record.Domain, Key: record.Value, FQDN: record.FQDN, Zone: record.Zone,
		Namespace: p.env.Namespace, Ambient: p.env.Ambient, Config: p.config.Config,
	}
	payload, err := json.Marshal(challengePayload{
		APIVersion: "webhook.acme.cert-manager.io/v1alpha1", Kind: "ChallengePayload", Request: request,
	})
	if err != nil {
		return err
	}

	body, err := p.env.Webhook(ctx, p.config.GroupName, p.config.SolverName, payload)
	if err == nil {
		err = webhookResult(body)
	}
	if err != nil {
		return fmt.Errorf("%s of %s by the webhook solver %s of %s: %w", action, record.FQDN, p.config.SolverName, p.config.GroupName, err)
	}
	return nil
}

func webhookResult(body []byte) error {
	var answer struct {
		Response *struct {
			Success bool
			Status  struct{ Message string }
		}
	}
	switch {
	case len(body) > cloudapi.MaxBody || json.Unmarshal(body, &answer) != nil || answer.Response == nil:
		return errors.New("its answer is not a ChallengePayload with a response")
	case !answer.Response.Success:
		return errors.New(cmp.Or(cloudapi.Sanitize(answer.Response.Status.Message), "it failed and gave no reason; see its log"))
	}
	return nil
}
