package dns01

import (
	"context"
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"net"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/network"
	"github.com/certlet/certlet/internal/pki"
	"github.com/certlet/certlet/pkg/controllers"
)

// tsigFudge is the clock skew that RFC 8945 recommends allowing, in seconds.
const tsigFudge = 300

type rfc2136 struct {
	config *spec.RFC2136
	dial   network.DialFunc
	// key is nil if updates are not signed.
	key *tsigKey
}

func rfc2136Traits(config *spec.RFC2136) (traits Traits) {
	if config.TSIGSecret != nil {
		traits.Secret = config.TSIGSecret.Name
		traits.Host, _, _ = net.SplitHostPort(config.Nameserver) // The spec has checked it.
	}
	traits.build = func(ctx context.Context, env Env) (Provider, error) { return newRFC2136(ctx, config, traits.Host, env) }
	return traits
}

func newRFC2136(ctx context.Context, config *spec.RFC2136, host string, env Env) (Provider, error) {
	if config.TSIGSecret == nil {
		return rfc2136{config: config, dial: env.Dial}, nil
	}
	text, err := env.text(ctx, *config.TSIGSecret, host)
	if err != nil {
		return nil, err
	}
	// Key generators break a long key with spaces.
	secret, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(string(text)), ""))
	if err != nil || len(secret) == 0 {
		return nil, invalidCredential(*config.TSIGSecret,
			`is not a TSIG secret; store the base64 text that follows "secret" in the key file, without quotes`)
	}
	key := newTSIGKey(config.TSIGAlgorithm, secret)
	if err := key.checkFIPS(); err != nil {
		return nil, controllers.Problemf("NotAllowedInFIPS",
			"the rfc2136 solver: %v; make a key with tsig-keygen -a hmac-sha256, and set tsigAlgorithm: HMACSHA256", err)
	}
	return rfc2136{config: config, dial: env.Dial, key: key}, nil
}

func (p rfc2136) Present(ctx context.Context, record Record) error {
	return p.update(ctx, record, (*dns.Msg).Insert)
}

func (p rfc2136) CleanUp(ctx context.Context, record Record) error {
	return p.update(ctx, record, (*dns.Msg).Remove)
}

func (p rfc2136) update(ctx context.Context, record Record, change func(*dns.Msg, []dns.RR)) error {
	message := new(dns.Msg).SetUpdate(record.Zone)
	change(message, []dns.RR{&dns.TXT{
		Hdr: dns.RR_Header{Name: record.FQDN, Rrtype: dns.TypeTXT, Class: dns.ClassINET, Ttl: ttl},
		Txt: []string{record.Value},
	}})

	client := dns.Client{Net: strings.ToLower(p.config.Protocol)}
	if p.key != nil {
		client.TsigProvider = p.key
		message.SetTsig(dns.CanonicalName(p.config.TSIGKeyName), p.key.algorithm, tsigFudge, time.Now().Unix())
	}

	answer, err := exchange(ctx, p.dial, client, p.config.Nameserver, message)
	switch {
	case answer != nil && answer.Rcode != dns.RcodeSuccess:
		err = updateRefusal(answer)
	case err == nil && p.key != nil && answer.IsTsig() == nil:
		err = errors.New("its answer is not signed")
	}
	if err != nil {
		return fmt.Errorf("updating %s in the zone %s at %s: %w", record.FQDN, record.Zone, p.config.Nameserver, err)
	}
	return nil
}

func updateRefusal(answer *dns.Msg) error {
	code := answer.Rcode
	if signature := answer.IsTsig(); signature != nil && signature.Error != 0 {
		code = int(signature.Error)
	}
	advice := map[int]string{
		dns.RcodeBadKey:  "; check tsigKeyName and tsigAlgorithm, which is HMACMD5 unless given",
		dns.RcodeBadSig:  "; check the secret in tsigSecretSecretRef",
		dns.RcodeBadTime: "; its clock and certlet's differ by more than five minutes",
		dns.RcodeNotAuth: "; nameserver must be the primary server of this zone",
		dns.RcodeRefused: "; the zone's update policy must let the key in tsigKeyName change this TXT record",
	}
	return fmt.Errorf("it answered %s%s", dns.RcodeToString[code], advice[code])
}

// tsigKey signs in place of the library, which dropped cert-manager's default, HMAC-MD5.
type tsigKey struct {
	algorithm string
	hash      func() hash.Hash
	secret    []byte
}

func newTSIGKey(algorithm string, secret []byte) *tsigKey {
	switch algorithm {
	case "HMACSHA1":
		return &tsigKey{dns.HmacSHA1, sha1.New, secret}
	case "HMACSHA256":
		return &tsigKey{dns.HmacSHA256, sha256.New, secret}
	case "HMACSHA512":
		return &tsigKey{dns.HmacSHA512, sha512.New, secret}
	}
	return &tsigKey{"hmac-md5.sig-alg.reg.int.", md5.New, secret}
}

func (k *tsigKey) checkFIPS() error {
	if k.algorithm != dns.HmacSHA256 && k.algorithm != dns.HmacSHA512 {
		return pki.RefuseInFIPS("TSIG with MD5 or SHA-1")
	}
	return pki.CheckHMACKey(k.secret)
}

func (k *tsigKey) Generate(message []byte, _ *dns.TSIG) ([]byte, error) {
	mac := hmac.New(k.hash, k.secret)
	mac.Write(message)
	return mac.Sum(nil), nil
}

func (k *tsigKey) Verify(message []byte, signature *dns.TSIG) error {
	want, _ := k.Generate(message, signature)
	if got, err := hex.DecodeString(signature.MAC); err != nil || !hmac.Equal(got, want) {
		return dns.ErrSig
	}
	return nil
}
