package kubelet

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// nodePlaceholder stands for the Node's name in a pattern.
const nodePlaceholder = "{node}"

// Limits are what the operator allows a node to claim. A node reports its own addresses, so without limits a node that
// has been taken over could claim any address.
type Limits struct {
	ipRanges    []string
	dnsPattern  string
	maxDuration time.Duration

	ranges []netip.Prefix
	// apiServer is the address of the API server's Service, which no node may claim.
	apiServer netip.Addr
}

// AddFlags declares the flags that set the limits.
func (l *Limits) AddFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&l.ipRanges, "csr-ip-ranges", nil,
		"The ranges that nodes' addresses are in, such as 10.0.0.0/16. csrapprover requires them.")
	flags.StringVar(&l.dnsPattern, "csr-dns-pattern", "",
		"A regular expression that a node's DNS names must match in full. "+nodePlaceholder+" stands for the node's name. "+
			"By default only the node's name and its first label match.")
	flags.DurationVar(&l.maxDuration, "csr-max-duration", 365*24*time.Hour, "The longest certificate lifetime that a kubelet may ask for.")
}

// Parse checks the flags. Call it before Check.
func (l *Limits) Parse() error {
	l.ranges = nil
	if len(l.ipRanges) == 0 {
		return errors.New("--csr-ip-ranges is required, since a node reports its own addresses; give the nodes' ranges, and not that of Services")
	}
	for _, text := range l.ipRanges {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return fmt.Errorf("--csr-ip-ranges: %q is not a range such as 10.0.0.0/16", text)
		}
		l.ranges = append(l.ranges, prefix)
	}

	// Outside a pod this variable is not set. Only the ranges then keep a node from claiming the API server's address.
	l.apiServer, _ = netip.ParseAddr(os.Getenv("KUBERNETES_SERVICE_HOST"))

	if _, err := l.pattern("node"); err != nil {
		return fmt.Errorf("--csr-dns-pattern: %w", err)
	}
	return nil
}

// pattern returns the expression that the DNS names of a Node must match.
func (l *Limits) pattern(node string) (*regexp.Regexp, error) {
	text := l.dnsPattern
	if text == "" {
		short, _, _ := strings.Cut(node, ".")
		text = nodePlaceholder + "|" + regexp.QuoteMeta(short)
	}
	return regexp.Compile(`(?i)^(?:` + strings.ReplaceAll(text, nodePlaceholder, regexp.QuoteMeta(node)) + `)$`)
}
