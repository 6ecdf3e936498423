package create

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/cli/help"
)

const (
	rootDuration         = "3650d"
	intermediateDuration = "1825d"
)

// Issuer is the Form of an Issuer.
type Issuer struct {
	flags *pflag.FlagSet
	root  bool
	// newCA are fields of the Certificate that keeps a new CA. The others are fields of the Issuer.
	newCA, ownCA, acme, vault fields
	policy                    policyFlags
}

// issuerType is one way to make an Issuer.
type issuerType struct {
	// flags choose the type, and fields are the flags that only this type takes.
	flags  []string
	fields *fields
	add    func(*Plan) (*objects.Object, error)
	// fillsItsSecret means that certlet makes the key, and so can be given a guarded Secret for it.
	fillsItsSecret bool
}

func (i *Issuer) types() []issuerType {
	return []issuerType{
		{[]string{"root", "parent"}, &i.newCA, i.addNewCA, true},
		{[]string{"ca-secret"}, &i.ownCA, i.addOwnCA, false},
		{[]string{"lets-encrypt", "acme-server"}, &i.acme, i.addACME, true},
		{[]string{"vault-server"}, &i.vault, i.addVault, false},
	}
}

// AddFlags implements Form.
func (i *Issuer) AddFlags(flags *pflag.FlagSet) {
	i.flags = flags
	for _, t := range i.types() {
		t.fields.flags = flags
	}

	flags.BoolVar(&i.root, "root", false, "A private CA with a new root.")
	i.newCA.text("parent", "issuerRef.name", "A private CA with a new intermediate, which this `ISSUER` signs.")
	i.ownCA.text("ca-secret", "ca.secretName", "A CA of your own, whose tls.crt and tls.key are in this `SECRET`.")
	environment := flags.String("lets-encrypt", "", "Let's Encrypt: staging or production. By using a CA you agree to its terms.")
	i.acme.declare("lets-encrypt", "acme.server", func() (documents.Node, error) { return letsEncrypt(*environment) })
	i.acme.text("acme-server", "acme.server", "Another ACME CA, by the `URL` of its directory.")
	i.vault.text("vault-server", "vault.server", "Vault's PKI secrets engine, by Vault's `URL`.")
	help.Group(flags, "Flags for the type, of which it needs exactly one")

	i.policy.addFlags(flags)
	help.Group(flags, "Flags for a policy. With any of them, the Issuer signs only what they allow")

	i.newCA.text("secret-name", "secretName", "The Secret for the CA's key. The default is NAME-ca.")
	i.newCA.text("common-name", "commonName", "The CA's common name. The default is 'NAME CA'.")
	i.newCA.repeated("organizations", "subject.organizations", "An organization in the CA's subject.")
	i.newCA.text("duration", "duration", "The CA's lifetime. The default is "+rootDuration+", or "+intermediateDuration+" with --parent.")
	i.newCA.text("private-key-algorithm", "privateKey.algorithm", "RSA, ECDSA or Ed25519. The default is ECDSA.")
	i.newCA.number("private-key-size", "privateKey.size", "The number of bits. The default is 256 for ECDSA, and 2048 for RSA.")
	help.Group(flags, "Flags for --root and --parent")

	i.addACMEFlags()
	help.Group(flags, "Flags for --lets-encrypt and --acme-server")
	i.addVaultFlags()
	help.Group(flags, "Flags for --vault-server")
}

func (i *Issuer) addACMEFlags() {
	f := &i.acme
	f.text("email", "acme.email", "The address at which the CA can reach you.")
	f.reference("private-key-secret", "acme.privateKeySecretRef", "The `SECRET` for the account's key. The default is NAME-account.")
	f.certificates("acme-ca-bundle", "acme.caBundle", "A `FILE` with the roots for the CA's own TLS, if they are not public.")

	file := f.flags.String("solvers", "", "A `FILE` with a list of solvers, as in an Issuer's spec, for DNS-01 with any other provider.")
	f.declare("solvers", "acme.solvers", func() (documents.Node, error) { return readSolvers(*file) })
	solver := func(flag, path, usage string) {
		value := f.flags.String(flag, "", usage)
		f.declare(flag, "acme.solvers", func() (documents.Node, error) {
			return documents.List(with(path, documents.Text(strings.TrimSpace(*value)))), nil
		})
	}
	solver("ingress-class-name", "http01.ingress.ingressClassName", "Solve HTTP-01 with this class of Ingress, in place of the default class.")
	solver("external-dns-secret", "dns01.externalDNS.secretRef.name",
		"Solve DNS-01 with the external-dns webhook provider whose url is in this `SECRET`.")
}

func (i *Issuer) addVaultFlags() {
	f := &i.vault
	f.text("vault-path", "vault.path", "Where Vault signs, such as pki/sign/web.")
	f.text("vault-namespace", "vault.namespace", "The namespace in Vault.")
	f.certificates("vault-ca-bundle", "vault.caBundle", "A `FILE` with the roots for Vault's own TLS, if they are not public.")
	f.text("vault-role", "vault.auth.kubernetes.role", "Log in with Kubernetes auth, as this role.")
	f.text("vault-service-account", "vault.auth.kubernetes.serviceAccountRef.name",
		"The ServiceAccount for --vault-role. It must be in the daemon's --issuer-service-accounts.")
	f.text("vault-role-id", "vault.auth.appRole.roleId", "Log in with this AppRole.")
	f.reference("vault-secret-id-secret", "vault.auth.appRole.secretRef", "The `SECRET/KEY` with the secret ID for --vault-role-id.")
	f.reference("vault-token-secret", "vault.auth.tokenSecretRef", "Log in with the token in this `SECRET[/KEY]`.")
}

// Plan implements Form.
func (i *Issuer) Plan(name string) (*Plan, error) {
	chosen, err := i.chosenType()
	if err != nil {
		return nil, err
	}
	p := &Plan{ID: objects.ID{Kind: objects.Issuer, Name: name}}
	if p.ID == objects.BuiltinIssuer {
		return nil, fmt.Errorf("%s is the built-in CA, which certlet makes on first use; choose another name", name)
	}
	obj, err := chosen.add(p)
	if err != nil {
		return nil, err
	}

	p.Next = []string{fmt.Sprintf("certlet create certificate NAME --issuer=%s --dns-names=NAMES", name)}
	if obj.Issuer.ACME == nil {
		p.Next = append(p.Next, fmt.Sprintf("certlet create bundle %s-roots --issuer=%[1]s   # a ConfigMap for clients to trust", name))
	}
	if err := i.policy.guard(p, obj.Issuer, chosen.fillsItsSecret); err != nil {
		return nil, err
	}
	return p, nil
}

// chosenType fails unless the flags that were given all belong to one type.
func (i *Issuer) chosenType() (issuerType, error) {
	var chosen issuerType
	var given []string
	for _, t := range i.types() {
		for _, flag := range t.flags {
			if i.flags.Changed(flag) && (flag != "root" || i.root) {
				chosen = t
				given = append(given, "--"+flag)
			}
		}
	}
	switch {
	case len(given) == 0:
		return chosen, errors.New("choose the type of Issuer: --root for a new private CA, --parent=ISSUER for an intermediate, " +
			"--ca-secret, --lets-encrypt=staging, --acme-server or --vault-server")
	case len(given) > 1:
		return chosen, fmt.Errorf("%s are different types of Issuer; give one", strings.Join(given, " and "))
	}

	for _, other := range i.types() {
		if flag := other.fields.firstGiven(); flag != "" && other.fields != chosen.fields {
			return chosen, fmt.Errorf("--%s has no effect with %s; it goes with --%s", flag, given[0], strings.Join(other.flags, " or --"))
		}
	}
	return chosen, nil
}

// addNewCA adds the Certificate that makes and renews the CA, and the Issuer that signs with it.
func (i *Issuer) addNewCA(p *Plan) (*objects.Object, error) {
	name := p.ID.Name
	id := objects.ID{Kind: objects.Certificate, Name: withSuffix(name, "-ca")}
	certificate := with("secretName", documents.Text(id.Name))
	certificate.SetPath("commonName", documents.Text(strings.TrimSuffix(name, "-ca")+" CA"))
	certificate.SetPath("isCA", documents.Scalar(true))
	certificate.SetPath("duration", documents.Text(intermediateDuration))
	certificate.SetPath("privateKey.algorithm", documents.Text("ECDSA"))

	if i.root {
		self := objects.ID{Kind: objects.Issuer, Name: name + "-selfsigned"}
		if _, err := p.add(self, with("selfSigned", documents.Mapping()), new(fields)); err != nil {
			return nil, err
		}
		certificate.SetPath("duration", documents.Text(rootDuration))
		certificate.SetPath("issuerRef.name", documents.Text(self.Name))
	}

	ca, err := p.add(id, certificate, &i.newCA)
	if err != nil {
		return nil, err
	}
	if ca.Certificate.IssuerRef.Name == name {
		return nil, errors.New("--parent: an Issuer cannot sign its own CA; for a root, give --root")
	}
	return p.add(p.ID, with("ca.secretName", documents.Text(ca.Certificate.SecretName)), new(fields))
}

func (i *Issuer) addOwnCA(p *Plan) (*objects.Object, error) {
	return p.add(p.ID, documents.Mapping(), &i.ownCA)
}

func (i *Issuer) addACME(p *Plan) (*objects.Object, error) {
	solvers := slices.DeleteFunc([]string{"ingress-class-name", "external-dns-secret", "solvers"}, func(flag string) bool {
		return !i.flags.Changed(flag)
	})
	if len(solvers) > 1 {
		return nil, fmt.Errorf("give only one of --%s; for several solvers, list them all in --solvers", strings.Join(solvers, " and --"))
	}

	specification := with("acme.server", documents.Text(""))
	specification.SetPath("acme.privateKeySecretRef.name", documents.Text(withSuffix(p.ID.Name, "-account")))
	specification.SetPath("acme.solvers", documents.List(with("http01.ingress", documents.Mapping())))
	obj, err := p.add(p.ID, specification, &i.acme)
	if err != nil {
		return nil, err
	}
	if err := obj.Issuer.ACME.CheckTLS(); err != nil {
		return nil, i.acme.blame(err)
	}
	return obj, nil
}

func (i *Issuer) addVault(p *Plan) (*objects.Object, error) {
	if !slices.ContainsFunc([]string{"vault-role", "vault-role-id", "vault-token-secret"}, i.flags.Changed) {
		return nil, errors.New("say how to log in to Vault: --vault-role with --vault-service-account, " +
			"--vault-role-id with --vault-secret-id-secret, or --vault-token-secret")
	}
	return p.add(p.ID, documents.Mapping(), &i.vault)
}

func letsEncrypt(environment string) (documents.Node, error) {
	switch strings.ToLower(strings.TrimSpace(environment)) {
	case "staging":
		return documents.Text("https://acme-staging-v02.api.letsencrypt.org/directory"), nil
	case "production":
		return documents.Text("https://acme-v02.api.letsencrypt.org/directory"), nil
	}
	return documents.Node{}, fmt.Errorf("%.40q is not one of staging, production", environment)
}

func readSolvers(path string) (documents.Node, error) {
	text, err := readText(path)
	if err != nil {
		return documents.Node{}, err
	}
	var lists []*yaml.Node
	for root, err := range documents.Roots(text) {
		if err != nil {
			return documents.Node{}, fmt.Errorf("%s %w", path, err)
		}
		lists = append(lists, root)
	}
	if len(lists) != 1 || lists[0].Kind != yaml.SequenceNode {
		return documents.Node{}, fmt.Errorf("%s must hold one list, with a field dns01 or http01 in each item", path)
	}
	return documents.Node{Node: lists[0]}, nil
}
