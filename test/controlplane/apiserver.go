package controlplane

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"k8s.io/client-go/util/keyutil"

	"github.com/certlet/certlet/test/programs"
)

const frontProxyUser = "front-proxy-client"

// serviceIP is that of the Service default/kubernetes, the first of the range.
var serviceIP = net.IPv4(10, 96, 0, 1)

func (cp *ControlPlane) newAPIServer(port int, etcdURL string) (*component, error) {
	if err := cp.writeAPIServerFiles(); err != nil {
		return nil, err
	}
	return &component{
		program: programs.KubeAPIServer,
		dir:     cp.Dir,
		args: append(slices.Concat(cp.networkFlags(), versionFlags()),
			"--etcd-servers="+etcdURL,
			"--secure-port="+strconv.Itoa(port),
			"--tls-cert-file="+cp.path("apiserver.crt"),
			"--tls-private-key-file="+cp.path("apiserver.key"),
			"--service-cluster-ip-range=10.96.0.0/16",
			// Otherwise one open watch holds up a restart for a minute.
			"--shutdown-watch-termination-grace-period=1s",

			"--client-ca-file="+cp.path("ca.crt"),
			"--service-account-issuer=https://kubernetes.default.svc",
			"--service-account-key-file="+cp.path("serviceaccount.key"),
			"--service-account-signing-key-file="+cp.path("serviceaccount.key"),
			"--authorization-mode=Node,RBAC",
			"--enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement",

			"--service-account-max-token-expiration=48h",

			// These let it proxy to an APIService.
			"--proxy-client-cert-file="+cp.path("front-proxy-client.crt"),
			"--proxy-client-key-file="+cp.path("front-proxy-client.key"),
			"--requestheader-client-ca-file="+cp.path("front-proxy-ca.crt"),
			"--requestheader-allowed-names="+frontProxyUser,
			"--requestheader-username-headers=X-Remote-User",
			"--requestheader-group-headers=X-Remote-Group",
			"--requestheader-extra-headers-prefix=X-Remote-Extra-",

			"--audit-policy-file="+cp.path("audit-policy.yaml"),
			"--audit-log-path="+cp.audit.path,
			"--audit-log-mode=blocking",
			// A terabyte, so that the log is never rotated. Zero means 100 MB.
			"--audit-log-maxsize=1000000",
		),
		ready: func(ctx context.Context) error {
			return cp.Client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
		},
	}, nil
}

func versionFlags() []string {
	if strings.HasPrefix(programs.Kubernetes(), "1.30.") {
		// With that on, the audit log has each watch end as soon as it starts.
		return []string{"--feature-gates=APIServingWithRoutine=false"}
	}
	return nil
}

func (cp *ControlPlane) networkFlags() []string {
	if cp.podFacing == nil {
		// Endpoints may not hold a loopback address.
		return []string{"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"}
	}
	return []string{
		"--bind-address=0.0.0.0",
		"--advertise-address=" + cp.podFacing.String(),
		"--kubelet-preferred-address-types=InternalIP",
		// With this, a kubelet is believed only once its serving request has been approved.
		"--kubelet-certificate-authority=" + cp.path("ca.crt"),
		"--kubelet-client-certificate=" + cp.path("kubelet-client.crt"),
		"--kubelet-client-key=" + cp.path("kubelet-client.key"),
	}
}

func (cp *ControlPlane) writeAPIServerFiles() error {
	addresses := []net.IP{net.IPv4(127, 0, 0, 1)}
	if cp.podFacing != nil {
		addresses = append(addresses, cp.podFacing, serviceIP)
	}
	serving, err := cp.ca.issueServing(addresses)
	if err != nil {
		return err
	}
	kubeletClient, err := cp.ca.issueClient("kube-apiserver-kubelet-client", mastersGroup)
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
		kubeletClient.write(cp.path("kubelet-client")),
		frontProxyCA.write(cp.path("front-proxy-ca")),
		frontProxy.write(cp.path("front-proxy-client")),
		os.WriteFile(cp.path("serviceaccount.key"), tokenKey, 0o600),
		os.WriteFile(cp.path("audit-policy.yaml"), auditPolicy, 0o600),
	)
}
