// Command external-dns is external-dns's own webhook server over its RFC 2136 provider: what
// external-dns --webhook-server --provider=rfc2136 runs, without the other providers, which take many minutes to build.
//
// The tests cache this program by its go.sum. After you edit this file, delete it from certlet's cache folder.
package main

import (
	"flag"
	"log"
	"strings"
	"time"

	"sigs.k8s.io/external-dns/endpoint"
	"sigs.k8s.io/external-dns/provider/rfc2136"
	"sigs.k8s.io/external-dns/provider/webhook/api"
)

const (
	timeout   = 30 * time.Second
	batchSize = 50

	// These name the provider's positional switches.
	unsigned     = false
	transferZone = true
	dryRun       = false
	createPTR    = false
	kerberos     = false
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8888", "The address of the webhook server.")
	port := flag.Int("port", 0, "The port of the name server on 127.0.0.1.")
	zoneList := flag.String("zones", "", "The zones to manage, separated by commas.")
	keyName := flag.String("tsig-key-name", "", "The name of an hmac-sha256 key.")
	key := flag.String("tsig-key", "", "That key, in base64.")
	flag.Parse()

	zones := strings.Split(*zoneList, ",")
	provider, err := rfc2136.NewRfc2136Provider([]string{"127.0.0.1"}, *port, zones, unsigned, *keyName, *key, "hmac-sha256",
		transferZone, endpoint.NewDomainFilter(zones), dryRun, 0, createPTR, kerberos, "", "", "", batchSize, rfc2136.TLSConfig{}, "", nil)
	if err != nil {
		log.Fatal(err)
	}
	api.StartHTTPApi(provider, nil, timeout, timeout, *listen)
}
