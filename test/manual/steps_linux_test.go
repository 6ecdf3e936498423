package manual

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/certlet/certlet/test/bind"
	"github.com/certlet/certlet/test/dnsapi"
	"github.com/certlet/certlet/test/pebble"
	"github.com/certlet/certlet/test/programs"
	"github.com/certlet/certlet/test/rig"
	"github.com/certlet/certlet/test/vault"
)

// A step is a part of a page's hidden set-up.
type step func(*reader)

// sh runs commands that must succeed.
func sh(commands ...string) step {
	return func(r *reader) {
		for _, command := range commands {
			r.must(command)
		}
	}
}

// install installs certlet as the manual says, with these flags.
func install(flags string) step {
	return sh("certlet manifests --image=registry.example.com/certlet:v1 " + flags + " | kubectl apply -f -")
}

// example applies a folder of examples/, and waits until it is Ready.
func example(name string) step {
	return sh("kubectl apply -f examples/"+name, "certlet status --wait")
}

// folder gives the reader a copy of a folder of the repository.
func folder(from, to string) step { return func(r *reader) { r.copy(from, to) } }

// internet starts BIND for example.com, with Pebble at both addresses of Let's Encrypt, and a stand-in for Cloudflare's API.
// The reader has a token in $CLOUDFLARE_API_TOKEN, and in $TSIG_SECRET the HMACSHA256 key named certlet for ns1.example.com.
// It must come before install.
func internet(r *reader) {
	rig.Program(r.TB, programs.Named)
	dns := rig.Must(bind.Start(r.TempDir(), "example.com"))
	r.Cleanup(dns.Stop)
	r.network.route(":53", dns.Addr)
	r.network.route(dns.Addr, dns.Addr)
	r.network.flags = []string{"--dns01-recursive-nameservers=" + dns.Addr, "--dns01-recursive-nameservers-only"}
	r.Confidential(dns.KeySecret)
	r.must("export TSIG_SECRET=" + dns.KeySecret)

	cloudflare := dnsapi.NewCloudflare(dns)
	r.network.serveHTTPS(cloudflare, dnsapi.CloudflareHost+":443")
	r.Confidential(cloudflare.Token)
	r.must("export CLOUDFLARE_API_TOKEN=" + cloudflare.Token)

	ca := rig.Must(pebble.Start(r.Context(), r.TempDir(), pebble.Config{DNS: dns.Addr, HTTPPort: r.network.serveIngress()}))
	r.Cleanup(ca.Stop)
	toPebble := proxyTo(ca.Directory, ca.Bundle)
	r.network.serveHTTPS(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/directory" {
			request.URL.Path = "/dir"
		}
		toPebble.ServeHTTP(w, request)
	}), letsEncryptHost+":443", letsEncryptStagingHost+":443")
}

// vaultServer starts Vault at https://vault.example.com:8200, with pki/sign/web and the transit key corp. Its Kubernetes role
// shop lets the ServiceAccount vault log in.
func vaultServer(r *reader) {
	r.vault = vault.Start(r.Team)
	r.vault.TrustCluster()
	r.vault.Write("transit/keys/corp", vault.Params{"type": "ecdsa-p256"})
	r.vault.Write("auth/kubernetes/role/shop", vault.Params{
		"bound_service_account_names": "vault", "bound_service_account_namespaces": r.Namespace,
		"audience": "https://" + vaultHost + ":8200", "token_policies": "certlet",
	})
	r.network.serveHTTPS(proxyTo(r.vault.URL, r.vault.CABundle), vaultHost+":8200")
}

func sealVault(r *reader) { r.vault.Seal() }

// routeAPI gives the cluster a stand-in for OpenShift's Routes.
func routeAPI(r *reader) { r.InstallRoutes() }

// clockBack sets the daemon's clock so far back from the real time.
func clockBack(by time.Duration) step {
	return func(r *reader) { r.TravelTo(time.Now().Add(-by)) }
}

// ready waits until the daemon says that an object, such as web-tls.certificate, is Ready by its own clock.
func ready(id string) step { return func(r *reader) { r.Ready(id) } }

var serviceLine = regexp.MustCompile(`(?m)^( +)service: \{.*\}$`)

// webhookOnLoopback points the webhook in the reader's copy of a file at a port of 127.0.0.1, in place of its Service.
// The API server would otherwise dial a cluster IP, which here is some other machine's address.
func webhookOnLoopback(file string) step {
	return func(r *reader) {
		path := filepath.Join(r.shell.home, file)
		url := fmt.Sprintf("${1}url: https://127.0.0.1:%d", rig.Must(programs.FreePort()))
		text := serviceLine.ReplaceAllString(string(rig.Must(os.ReadFile(path))), url)
		if strings.Contains(text, "service:") {
			r.Fatalf("%s must name its Service on one line, as service: {name: ..., namespace: ...}", file)
		}
		r.write(path, text)
	}
}
