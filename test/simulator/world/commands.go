package world

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/certlet/certlet/internal/testing/inprocess"
	"github.com/certlet/certlet/internal/testing/memoryapi"
	"github.com/certlet/certlet/test/simulator/history"
	"github.com/certlet/certlet/test/simulator/view"
)

func outcomeOf(result inprocess.Result) view.Outcome {
	return view.Outcome{Exit: result.Status, Output: result.Stdout + result.Stderr}
}

// run runs a subcommand as the admin.
func (w *World) run(ctx context.Context, s *site, stdin io.Reader, args ...string) inprocess.Result {
	args = append(args, "--timeout="+w.pace.Command.String())
	return w.processes.Run(ctx, inprocess.Command{Namespace: s.name, Args: args, Stdin: stdin, As: w.api.Admin()})
}

func (w *World) command(ctx context.Context, s *site, args ...string) view.Outcome {
	return outcomeOf(w.run(ctx, s, nil, args...))
}

// certificateFor returns the certificate that a step wants revoked, or nil.
func (w *World) certificateFor(s *site, a *history.RevokeFile) *x509.Certificate {
	owner := w.sites[cmp.Or(a.From, s.name)]
	if owner == nil || a.Earlier >= len(owner.held[a.Secret]) {
		return nil
	}
	held := owner.held[a.Secret]
	return held[len(held)-1-a.Earlier]
}

func (w *World) revokeFile(ctx context.Context, s *site, a *history.RevokeFile) (view.Outcome, error) {
	cert := w.certificateFor(s, a)
	if cert == nil {
		return view.Outcome{}, errNothingToDo
	}
	file := bytes.NewReader(view.EncodeCertificate(cert))
	outcome := outcomeOf(w.run(ctx, s, file, "revoke", "--file=-", "--reason=keyCompromise", "--issuer="+a.Issuer))
	outcome.Revoking = cert
	return outcome, nil
}

func (w *World) revokeSerial(ctx context.Context, s *site, a *history.RevokeSerial) (view.Outcome, error) {
	cert := w.certificateFor(s, (*history.RevokeFile)(a))
	if cert == nil {
		return view.Outcome{}, errNothingToDo
	}
	outcome := w.command(ctx, s, "revoke", "--serial="+cert.SerialNumber.Text(16), "--reason=keyCompromise", "--issuer="+a.Issuer)
	outcome.Revoking = cert
	return outcome, nil
}

func (w *World) rotateCA(ctx context.Context, s *site, a *history.RotateCA) view.Outcome {
	args := []string{"rotate-ca", cmp.Or(a.Issuer, history.BuiltIn)}
	if a.Compromised {
		args = append(args, "--compromised")
	}
	if a.DropPrevious {
		args = append(args, "--drop-previous")
	}
	if a.Force {
		args = append(args, "--force")
	}
	return w.command(ctx, s, args...)
}

func (w *World) backup(ctx context.Context, s *site, a *history.Backup) (view.Outcome, error) {
	result := w.run(ctx, s, nil, "backup")
	outcome := view.Outcome{Exit: result.Status, Output: result.Stderr}
	if result.Status != view.ExitYes {
		return outcome, nil
	}
	s.backups[a.File] = result.Stdout

	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(result.Stdout))
	for {
		var manifest struct {
			Kind string            `json:"kind"`
			Data map[string]string `json:"data"`
		}
		err := decoder.Decode(&manifest)
		if errors.Is(err, io.EOF) {
			return outcome, nil
		}
		if err != nil {
			return outcome, fmt.Errorf("reading the backup: %w", err)
		}
		if manifest.Kind == "Secret" {
			outcome.BackedUp = append(outcome.BackedUp, view.KeyInBase64(manifest.Data[corev1.TLSPrivateKeyKey]))
		}
	}
}

func (w *World) restore(ctx context.Context, s *site, a *history.Restore) error {
	backup, exists := s.backups[a.File]
	if !exists {
		return errNothingToDo
	}
	if a.Racing || s.daemon == nil {
		return memoryapi.Apply(ctx, w.api.Admin(), s.name, []byte(backup))
	}
	for manifest := range strings.SplitSeq(backup, "\n---\n") {
		if err := memoryapi.Apply(ctx, w.api.Admin(), s.name, []byte(manifest+"\n")); err != nil {
			return err
		}
		w.api.CatchUp()
	}
	return nil
}

func (w *World) purge(ctx context.Context, s *site, a *history.Purge) (view.Outcome, error) {
	if err := w.stop(ctx, s); err != nil {
		return view.Outcome{}, err
	}
	return w.command(ctx, s, "purge", "--yes", fmt.Sprint("--keys=", a.Keys)), nil
}
