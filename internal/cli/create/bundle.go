package create

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/certlet/certlet/internal/api/documents"
	"github.com/certlet/certlet/internal/api/objects"
	"github.com/certlet/certlet/internal/api/spec"
	"github.com/certlet/certlet/internal/cli/help"
)

// Bundle is the Form of a Bundle.
type Bundle struct {
	fields                              fields
	issuers, secrets, configMaps, files []string
	defaultCAs, crl                     bool
}

// AddFlags implements Form.
func (b *Bundle) AddFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&b.issuers, "issuer", nil, "Issuers, whose roots are followed through their rotations.")
	flags.StringSliceVar(&b.secrets, "secret", nil, "Secrets with PEM, each as `NAME[/KEY]`. The default key is ca.crt.")
	flags.StringSliceVar(&b.configMaps, "config-map", nil, "ConfigMaps with PEM, each as `NAME[/KEY]`. The default key is ca.crt.")
	flags.StringArrayVar(&b.files, "in-line", nil, "A `FILE` of certificates, which are copied into the spec.")
	flags.BoolVar(&b.defaultCAs, "use-default-cas", false, "Add the public roots.")
	help.Group(flags, "Flags for the sources, of which it needs at least one")

	f := &b.fields
	f.flags = flags
	f.reference("target-config-map", "target.configMap", "The ConfigMap to write, as `NAME[/KEY]`. By default it has the Bundle's name.")
	f.reference("target-secret", "target.secret", "A Secret to write in its place, as `NAME[/KEY]`.")
	f.text("pkcs12", "target.additionalFormats.pkcs12.key", "Also write a PKCS#12 trust store with no password, to this `KEY`.")
	f.text("jks", "target.additionalFormats.jks.key", "Also write a JKS trust store with the password changeit, to this `KEY`.")
	flags.BoolVar(&b.crl, "crl", false, "Also write the Issuers' revocation lists, to ca.crl.")
	help.Group(flags, "Flags for the target")
}

// Plan implements Form.
func (b *Bundle) Plan(name string) (*Plan, error) {
	sources, err := b.sources()
	if err != nil {
		return nil, err
	}
	if len(sources) == 0 {
		return nil, errors.New("give at least one source of roots, such as --issuer=certlet-ca or --use-default-cas")
	}

	specification := with("sources", documents.List(sources...))
	if !b.fields.flags.Changed("target-secret") {
		specification.SetPath("target.configMap.name", documents.Text(name))
	}
	if b.crl {
		specification.SetPath("target.additionalFormats.crl", documents.Mapping())
	}

	p := &Plan{ID: objects.ID{Kind: objects.Bundle, Name: name}}
	obj, err := p.add(p.ID, specification, &b.fields)
	if err != nil {
		return nil, err
	}
	p.Next = []string{"certlet inspect " + argumentFor(obj.Bundle.Target)}
	return p, nil
}

// argumentFor names a Bundle's target as a command takes it.
func argumentFor(target spec.BundleTarget) string {
	if target.Secret != nil {
		return "secret/" + target.Secret.Name
	}
	return "configmap/" + target.ConfigMap.Name
}

func (b *Bundle) sources() (sources []documents.Node, _ error) {
	for _, issuer := range trimmed(b.issuers) {
		sources = append(sources, with("issuer", documents.Text(issuer)))
	}
	for _, secret := range trimmed(b.secrets) {
		sources = append(sources, with("secret", keyRef(secret)))
	}
	for _, configMap := range trimmed(b.configMaps) {
		sources = append(sources, with("configMap", keyRef(configMap)))
	}
	for _, file := range b.files {
		certificates, err := readCertificates(file)
		if err != nil {
			return nil, fmt.Errorf("--in-line: %w", err)
		}
		sources = append(sources, with("inLine", certificates))
	}
	if b.defaultCAs {
		sources = append(sources, with("useDefaultCAs", documents.Scalar(true)))
	}
	return sources, nil
}
