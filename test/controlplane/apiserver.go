package controlplane

import (
	"context"
	"errors"
	"os"
	"strconv"

	"k8s.io/client-go/util/keyutil"

	"github.com/certlet/certlet/test/programs"
)

const frontProxyUser = "front-proxy-client"

func (cp *ControlPlane) newAPIServer(port int, etcdURL string) (*component, error) {
	if err := cp.writeAPIServerFiles(); err != nil {
		return nil, err
	}
	return &component{
		program: programs.KubeAPIServer,
		dir:     cp.Dir,
		args: []string{
			"--etcd-servers=" + etcdURL,
			"--bind-address=127.0.0.1",
			"--advertise-address=127.0.0.1",
			"--secure-port=" + strconv.Itoa(port),
			"--tls-cert-file=" + cp.path("apiserver.crt"),
			"--tls-private-key-file=" + cp.path("apiserver.key"),
			// Endpoints may not hold a loopback address.
			"--endpoint-reconciler-type=none",
			"--service-cluster-ip-range=10.96.0.0/16",
			// Otherwise one open watch holds up a restart for a minute.
			"--shutdown-watch-termination-grace-period=1s",

			"--client-ca-file=" + cp.path("ca.crt"),
			"--service-account-issuer=https://kubernetes.default.svc",
			"--service-account-key-file=" + cp.path("serviceaccount.key"),
			"--service-account-signing-key-file=" + cp.path("serviceaccount.key"),
			"--authorization-mode=Node,RBAC",
			"--enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement",

			"--service-account-max-token-expiration=48h",

			// These let it proxy to an APIService.
			"--proxy-client-cert-file=" + cp.path("front-proxy-client.crt"),
			"--proxy-client-key-file=" + cp.path("front-proxy-client.key"),
			"--requestheader-client-ca-file=" + cp.path("front-proxy-ca.crt"),
			"--requestheader-allowed-names=" + frontProxyUser,
			"--requestheader-username-headers=X-Remote-User",
			"--requestheader-group-headers=X-Remote-Group",
			"--requestheader-extra-headers-prefix=X-Remote-Extra-",

			"--audit-policy-file=" + cp.path("audit-policy.yaml"),
			"--audit-log-path=" + cp.audit.path,
			"--audit-log-mode=blocking",
			// A terabyte, so that the log is never rotated. Zero means 100 MB.
			"--audit-log-maxsize=1000000",
		},
		ready: func(ctx context.Context) error {
			return cp.Client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
		},
	}, nil
}

func (cp *ControlPlane) writeAPIServerFiles() error {
	serving, err := cp.ca.issueServing()
	if err != nil {
		return err
	}
	frontProxyCA, err := newAuthority("front-proxy-ca")
	if err != nil {
		return err
	}
	frontProxy, err := frontProxyCA.issueClient(frontProxyUser)
	if err != nil {
		return err
	}
	tokenKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	return errors.Join(
		serving.write(cp.path("apiserver")),
		frontProxyCA.write(cp.path("front-proxy-ca")),
		frontProxy.write(cp.path("front-proxy-client")),
		os.WriteFile(cp.path("serviceaccount.key"), tokenKey, 0o600),
		os.WriteFile(cp.path("audit-policy.yaml"), auditPolicy, 0o600),
	)
}
